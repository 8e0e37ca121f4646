//! Runs an [`Inspector`] in the real terminal, and restores the terminal however the inspector ends.

use std::{
    io::{self, BufWriter, IsTerminal, Stdout, Write},
    mem::ManuallyDrop,
    panic::{self, AssertUnwindSafe},
    sync::mpsc::RecvTimeoutError,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use ratatui::{
    Terminal,
    backend::CrosstermBackend,
    crossterm::{
        cursor, event, execute,
        terminal::{self, EnterAlternateScreen, LeaveAlternateScreen},
    },
};

use super::{
    clipboard::Clipboard,
    external_editor,
    input_thread::InputThread,
    inspector::{Inspector, TerminalRequest},
    redraw_grapheme_rows::GraphemeRepair,
};
use crate::proxy::Proxy;

/// The longest that the event loop waits for input, and so the longest that a signal goes unnoticed.
const MAX_INPUT_WAIT: Duration = Duration::from_millis(400);

const OUTPUT_BUFFER_BYTES: usize = 64 << 10;

/// ratatui's terminal. It is never dropped, because that panics once the real terminal has gone;
/// [`restore_terminal`] does the work instead.
type Screen = ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>;

/// Runs the inspector until the user quits, the terminal is closed, or `is_stopped` returns `true`.
/// A panic becomes an error, so that the caller can still store its session.
pub fn run(mut inspector: Inspector, proxy: Option<&Proxy>, is_stopped: &dyn Fn() -> bool) -> Result<()> {
    restore_terminal_on_panic();
    let result = panic::catch_unwind(AssertUnwindSafe(|| run_in_terminal(&mut inspector, proxy, is_stopped)));
    let export_result = inspector.wait_for_export();

    result.map_err(|_| anyhow!("the inspector crashed, which is a bug in shadowtap"))??;
    export_result?;
    Ok(())
}

/// Makes a panic on this thread restore the terminal before its message is printed, which would otherwise vanish with
/// the alternate screen. A panic on another thread may be one that is caught, so it leaves the terminal alone.
fn restore_terminal_on_panic() {
    let inspector_thread = thread::current().id();
    let previous_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if thread::current().id() == inspector_thread {
            restore_terminal();
        }
        previous_hook(panic);
    }));
}

fn run_in_terminal(inspector: &mut Inspector, proxy: Option<&Proxy>, is_stopped: &dyn Fn() -> bool) -> Result<()> {
    // A terminal that hangs up need not send a signal.
    let should_stop = || is_stopped() || !io::stdout().is_terminal();
    let result = open_screen().map(|screen| run_event_loop(inspector, screen, proxy, &should_stop));
    restore_terminal();

    // Losing the terminal is one more way to quit, and any signal for it may come only later.
    if let Err(error) = result.context("cannot use this terminal")? {
        let _ = writeln!(io::stderr(), "the terminal has gone: {error}");
    }
    Ok(())
}

/// Switches the terminal to raw mode and the alternate screen, with mouse and paste events.
fn set_up_terminal() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), EnterAlternateScreen, terminal::Clear(terminal::ClearType::All), event::EnableMouseCapture)?;
    // The old Windows console has no bracketed paste.
    let _ = execute!(io::stdout(), event::EnableBracketedPaste);
    Ok(())
}

fn restore_terminal() {
    let _ = execute!(io::stdout(), event::DisableBracketedPaste);
    let _ = execute!(io::stdout(), event::DisableMouseCapture, LeaveAlternateScreen, cursor::Show);
    let _ = terminal::disable_raw_mode();
}

fn open_screen() -> io::Result<Screen> {
    set_up_terminal()?;
    let backend = CrosstermBackend::new(BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, io::stdout()));
    Ok(ManuallyDrop::new(Terminal::new(backend)?))
}

/// Updates, draws and handles input until it is time to stop. It fails only if the terminal does.
fn run_event_loop(
    inspector: &mut Inspector,
    mut screen: Screen,
    proxy: Option<&Proxy>,
    should_stop: &dyn Fn() -> bool,
) -> io::Result<()> {
    let input = InputThread::start();
    let mut clipboard = Clipboard::default();
    let mut repair = GraphemeRepair::default();
    let mut needs_drawing = true;

    while !should_stop() {
        if let Some(proxy) = proxy {
            needs_drawing |= inspector.set_status(proxy.status());
        }
        // Work that ends during the update may have left results, so the interval from before it counts too.
        let interval_before = inspector.update_interval();
        needs_drawing |= inspector.update();
        if needs_drawing {
            let drawn = screen.draw(|frame| inspector.draw(frame))?;
            repair.cells_to_repair(drawn.buffer).write(screen.backend_mut())?;
            needs_drawing = false;
        }

        let timeout = interval_before.min(inspector.update_interval()).min(MAX_INPUT_WAIT);
        let first_event = match input.events.recv_timeout(timeout) {
            Ok(event) => event,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => break,
        };

        needs_drawing = true;
        for event in std::iter::once(first_event).chain(input.events.try_iter()) {
            match inspector.handle_event(&event) {
                None => {}
                Some(TerminalRequest::Quit) => return Ok(()),
                Some(TerminalRequest::Copy(text)) => inspector.show_message(clipboard.copy(&text)?),
                Some(TerminalRequest::Edit(path)) => {
                    let _paused = input.pause();
                    restore_terminal();
                    inspector.show_if_error(external_editor::edit_file(&path, should_stop));
                    set_up_terminal()?;
                    // The screen is blank now, so nothing of the last frame may be taken as drawn.
                    screen.swap_buffers();
                }
            }
        }
    }
    Ok(())
}
