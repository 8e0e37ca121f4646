//! Detects that the user logs off from Windows or shuts it down, so that a capture can end cleanly.
//!
//! A process that has loaded user32.dll gets no console event for either. This one always has: crossterm's keyboard
//! layouts, the clipboard and shell32.dll's known folders all need it. Windows tells its top-level windows instead.

use std::thread;

use winsafe::{HWND, co, gui, prelude::*};

/// Calls `notify` when the user's Windows session ends, and delays that end until the process has exited.
pub(super) fn on_log_off(notify: impl Fn() + Send + 'static) {
    thread::spawn(move || {
        // With no desktop, as in a service, a window may not be possible.
        if HWND::GetShellWindow().is_none() {
            return;
        }
        let options = gui::WindowMainOpts { title: "shadowtap", style: co::WS::OVERLAPPED, ..Default::default() };
        let window = gui::WindowMain::new(options);
        window.on().wm_end_session(move |message| {
            if !message.is_session_being_ended {
                return Ok(());
            }
            notify();
            // Windows ends the process as soon as this returns.
            loop {
                thread::park();
            }
        });
        let _ = window.run_main(Some(co::SW::HIDE));
    });
}
