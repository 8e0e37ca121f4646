//! Runs an [`Inspector`] in the real terminal, and gives the terminal back on every way out.

use std::{
    io::{self, BufWriter, IsTerminal, Stdout, Write},
    mem::ManuallyDrop,
    panic::{self, AssertUnwindSafe},
    path::Path,
    process::Command,
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::FairMutex;
use ratatui::{
    Terminal,
    backend::CrosstermBackend,
    crossterm::{
        cursor,
        event::{self, Event, MouseEventKind},
        execute,
        terminal::{self, EnterAlternateScreen, LeaveAlternateScreen},
    },
};

use super::{Inspector, TerminalRequest, grapheme_repair::Clusters};
use crate::{decode::layers::to_base64, model::text, proxy::Proxy};

/// The longest that a signal, or giving up the keyboard, waits.
const GLANCE: Duration = Duration::from_millis(200);

/// It is never dropped, because that panics once the terminal has gone. [`leave`] does the work instead.
type Screen = ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>;

/// Until the user quits, the terminal is closed, or `is_stopped`.
/// A panic becomes an error, so that the caller can still store its session.
pub fn run(mut inspector: Inspector, proxy: Option<&Proxy>, is_stopped: &dyn Fn() -> bool) -> Result<()> {
    let (own, report) = (thread::current().id(), panic::take_hook());
    // Before the message, which would vanish with the screen. Another thread's panic may be one that is caught.
    panic::set_hook(Box::new(move |panic| {
        if thread::current().id() == own {
            leave();
        }
        report(panic);
    }));
    let ended = panic::catch_unwind(AssertUnwindSafe(|| {
        // A terminal that hangs up need not send a signal.
        let is_over = || is_stopped() || !io::stdout().is_terminal();
        let shown = take_screen().map(|screen| show(&mut inspector, screen, proxy, &is_over));
        leave();
        // That is one more way to quit, and any signal for it may come only later.
        if let Err(why) = shown.context("cannot use this terminal")? {
            let _ = writeln!(io::stderr(), "the terminal has gone: {why}");
        }
        Ok(())
    }));
    let exported = inspector.finish_export().transpose();
    ended.unwrap_or_else(|_| Err(anyhow!("the inspector crashed, which is a bug in shadowtap"))).and(exported.map(drop))
}

fn enter() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), EnterAlternateScreen, terminal::Clear(terminal::ClearType::All), event::EnableMouseCapture)?;
    // The old Windows console has no such thing.
    let _ = execute!(io::stdout(), event::EnableBracketedPaste);
    Ok(())
}

fn leave() {
    let _ = execute!(io::stdout(), event::DisableBracketedPaste);
    let _ = execute!(io::stdout(), event::DisableMouseCapture, LeaveAlternateScreen, cursor::Show);
    let _ = terminal::disable_raw_mode();
}

fn take_screen() -> io::Result<Screen> {
    enter()?;
    Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(64 << 10, io::stdout()))).map(ManuallyDrop::new)
}

/// Only the terminal can make it fail.
fn show(
    inspector: &mut Inspector,
    mut screen: Screen,
    proxy: Option<&Proxy>,
    is_over: &dyn Fn() -> bool,
) -> io::Result<()> {
    let (keyboard, mut clipboard) = (Keyboard::listen(), None);
    let (mut is_stale, mut clusters) = (true, Clusters::default());
    while !is_over() {
        is_stale |= proxy.is_some_and(|proxy| inspector.set_status(proxy.status()));
        let patience = inspector.patience();
        if inspector.update() | std::mem::take(&mut is_stale) {
            let drawn = screen.draw(|frame| inspector.draw(frame))?;
            clusters.repairs(drawn.buffer).write(screen.backend_mut())?;
        }
        let first = match keyboard.events.recv_timeout(patience.min(inspector.patience()).min(GLANCE * 2)) {
            Ok(event) => event,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => break,
        };
        is_stale = true;
        for event in std::iter::once(first).chain(keyboard.events.try_iter()) {
            match inspector.handle(&event) {
                None => {}
                Some(TerminalRequest::Quit) => return Ok(()),
                Some(TerminalRequest::Copy(text)) => inspector.say(copy(&text, &mut clipboard)?),
                Some(TerminalRequest::Edit(path)) => {
                    let _turn = keyboard.turn.try_lock_for(GLANCE * 10);
                    leave();
                    inspector.or_complain(edit(&path, is_over));
                    enter()?;
                    // The screen is blank now, so nothing of the last frame may be taken as drawn.
                    screen.swap_buffers();
                }
            }
        }
    }
    Ok(())
}

/// Reads on a thread of its own, because a read from a terminal that has hung up may never return.
struct Keyboard {
    events: Receiver<Event>,
    /// Whoever holds it has the keys.
    turn: Arc<FairMutex<()>>,
}

impl Keyboard {
    fn listen() -> Self {
        let ((send, events), turn) = (mpsc::channel(), Arc::new(FairMutex::new(())));
        let shared = Arc::downgrade(&turn);
        thread::spawn(move || -> io::Result<()> {
            while let Some(turn) = shared.upgrade() {
                let _reading = turn.lock();
                if event::poll(GLANCE)? {
                    match event::read()? {
                        Event::Mouse(mouse) if mouse.kind == MouseEventKind::Moved => {}
                        event => drop(send.send(event)),
                    }
                }
            }
            Ok(())
        });
        Self { events, turn }
    }
}

/// Says what became of it. On X11 the text lasts only as long as `clipboard`.
fn copy(copied: &str, clipboard: &mut Option<arboard::Clipboard>) -> io::Result<String> {
    *clipboard = clipboard.take().or_else(|| arboard::Clipboard::new().ok());
    let start = match copied.lines().count() {
        0 | 1 => text::clip(copied, 40),
        lines => text::pluralize(lines as u64, "line"),
    };
    if clipboard.as_mut().is_some_and(|clipboard| clipboard.set_text(copied).is_ok()) {
        return Ok(format!("Copied {start}"));
    }
    // Over SSH only the terminal can reach the clipboard.
    write!(io::stdout(), "\x1b]52;c;{}\x07", to_base64(copied.as_bytes()))?;
    Ok(format!("Asked the terminal to copy {start}"))
}

/// `$VISUAL` or `$EDITOR` is a command line, as Git takes it.
fn edit(path: &Path, is_over: &dyn Fn() -> bool) -> Result<()> {
    let named =
        ["VISUAL", "EDITOR"].into_iter().find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()));
    let editor = named.unwrap_or_else(|| if cfg!(windows) { "notepad" } else { "vi" }.into());
    let mut command = if Path::new(&editor).is_file() { Command::new(&editor) } else { shell(&editor) };
    let mut running = command.arg(path).spawn().with_context(|| format!("cannot start {editor}"))?;
    let status = loop {
        match running.try_wait()? {
            Some(status) => break status,
            // An editor with a window of its own outlives the terminal, and the session cannot wait for it.
            None if is_over() => return Ok(()),
            None => thread::sleep(GLANCE / 10),
        }
    };
    ensure!(status.success(), "{editor} failed ({status}); set EDITOR to an editor that works");
    Ok(())
}

#[cfg(unix)]
fn shell(editor: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!(r#"{editor} "$1""#), "sh"]);
    shell
}

#[cfg(windows)]
fn shell(editor: &str) -> Command {
    let mut shell = Command::new("cmd");
    // `call` keeps cmd from stripping the quotes around a program's path.
    std::os::windows::process::CommandExt::raw_arg(&mut shell, format!("/C call {editor}"));
    shell
}
