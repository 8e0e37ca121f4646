//! The one table that binds keys, lists them under `?`, and fills the line of hints.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::cursor::Motion;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scope {
    Traffic,
    Record,
    Battle,
    /// Every screen, where it does not bind the key itself.
    Everywhere,
    Typing,
}

impl Scope {
    pub(super) const TITLES: [(Self, &str); 5] = [
        (Self::Traffic, "Traffic"),
        (Self::Record, "One record"),
        (Self::Battle, "Battle"),
        (Self::Everywhere, "Everywhere"),
        (Self::Typing, "While typing"),
    ];
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Move(Motion),
    Open,
    Back,
    Quit,
    Abort,
    Help,
    Filter,
    Follow,
    Heartbeats,
    Names,
    Preview,
    Mark,
    Comment,
    Compare,
    Export,
    Findings,
    Battle,
    Repeats,
    Cards,
    Step(isize),
    Tab(isize),
    OtherPane,
    Fold(bool),
    FoldAll(bool),
    Search,
    Find(Way),
    Copy(Part),
    Break,
    Edit,
    Resume,
    ResumeAll,
    Drop,
    Resend,
    Type(Typing),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Way {
    Forward,
    Backward,
}

/// What to copy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Part {
    Value,
    Path,
    Filter,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Typing {
    Complete,
    Recall(Way),
    Move(Way),
    Jump(Way),
    Erase(Way),
    EraseWord,
    EraseLine,
}

pub(super) struct Binding {
    pub(super) scope: Scope,
    /// Separated by spaces, as [`name`] spells them.
    pub(super) keys: &'static str,
    pub(super) action: Action,
    pub(super) help: &'static str,
    /// Its word in the line of hints, or empty.
    pub(super) hint: &'static str,
}

const fn bind(scope: Scope, keys: &'static str, action: Action, hint: &'static str, help: &'static str) -> Binding {
    Binding { scope, keys, action, help, hint }
}

pub(super) const BINDINGS: &[Binding] = {
    use Action as A;
    use Scope::{Battle, Everywhere, Record, Traffic};
    use Way::{Backward, Forward};
    &[
        bind(Traffic, "Enter l Right", A::Open, "open", "open the record"),
        bind(Traffic, "f /", A::Filter, "filter", "filter, in the query language"),
        bind(Traffic, "Tab", A::Names, "names", "choose among the endpoints and URIs seen"),
        bind(Traffic, "H", A::Heartbeats, "heartbeats", "show or fold heartbeats and acks"),
        bind(Traffic, "v", A::Preview, "", "show or hide the body under the list"),
        bind(Record, "Tab", A::Tab(1), "tabs", "next tab: body, headers, hex, layers"),
        bind(Record, "Shift-Tab", A::Tab(-1), "", "previous tab"),
        bind(Record, "Enter Space", A::Open, "fold", "fold or unfold; unpack a long or packed value"),
        bind(Record, "/", A::Search, "search", "search this pane, or else the other"),
        bind(Record, "n", A::Find(Forward), "", "next match, or next difference in a comparison"),
        bind(Record, "N", A::Find(Backward), "", "previous match or difference"),
        bind(Record, "w", A::OtherPane, "other side", "go to the request, answer or other record"),
        bind(Record, "p", A::Copy(Part::Path), "", "copy the value's path"),
        bind(Record, "f", A::Filter, "", "filter the traffic by this value"),
        bind(Record, "h Left", A::Fold(true), "", "fold, or go to the parent"),
        bind(Record, "l Right", A::Fold(false), "", "unfold"),
        bind(Record, "-", A::FoldAll(true), "", "fold everything"),
        bind(Record, "+ =", A::FoldAll(false), "", "unfold everything"),
        bind(Record, "J ]", A::Step(1), "next", "next record"),
        bind(Record, "K [", A::Step(-1), "", "previous record"),
        bind(Battle, "Enter l Right", A::Open, "open", "open the message"),
        bind(Battle, "J ]", A::Step(1), "next turn", "next turn"),
        bind(Battle, "K [", A::Step(-1), "", "previous turn"),
        bind(Battle, "H", A::Repeats, "repeats", "fold or show relays, echoes and gestures"),
        bind(Battle, "Tab", A::Cards, "cards", "give the cards more room, or less"),
        bind(Everywhere, "j Down", A::Move(Motion::Rows(1)), "", "down"),
        bind(Everywhere, "k Up", A::Move(Motion::Rows(-1)), "", "up"),
        bind(Everywhere, "PgDn Ctrl-f Space", A::Move(Motion::HalfPages(2)), "", "a page down"),
        bind(Everywhere, "PgUp Ctrl-b", A::Move(Motion::HalfPages(-2)), "", "a page up"),
        bind(Everywhere, "Ctrl-d", A::Move(Motion::HalfPages(1)), "", "half a page down"),
        bind(Everywhere, "Ctrl-u", A::Move(Motion::HalfPages(-1)), "", "half a page up"),
        bind(Everywhere, "g Home", A::Move(Motion::First), "", "to the start"),
        bind(Everywhere, "G End", A::Move(Motion::Last), "", "to the end"),
        bind(Everywhere, "F", A::Follow, "", "follow new rows, or stop"),
        bind(Everywhere, "b", A::Battle, "battle", "the battle, turn by turn"),
        bind(Everywhere, "!", A::Findings, "findings", "list the findings, and jump to one"),
        bind(Everywhere, "m", A::Mark, "mark", "mark or unmark"),
        bind(Everywhere, ";", A::Comment, "", "comment"),
        bind(Everywhere, "c", A::Compare, "", "compare two marked records"),
        bind(Everywhere, "x", A::Export, "export", "export the marked records"),
        bind(Everywhere, "y", A::Copy(Part::Value), "copy", "copy the value, or the row's body"),
        bind(Everywhere, "Y", A::Copy(Part::Filter), "", "copy a filter for it"),
        bind(Everywhere, "B i", A::Break, "", "hold messages that match a query"),
        bind(Everywhere, "e", A::Edit, "", "edit a held message, or a request to send again"),
        bind(Everywhere, "a", A::Resume, "", "resume the held message"),
        bind(Everywhere, "A", A::ResumeAll, "", "resume every held message"),
        bind(Everywhere, "d", A::Drop, "", "drop the held message"),
        bind(Everywhere, "r", A::Resend, "", "send the request again"),
        bind(Everywhere, "?", A::Help, "", "this list"),
        bind(Everywhere, "Esc", A::Back, "", "back; stop a search; clear the filter"),
        bind(Everywhere, "q", A::Quit, "", "back, or quit"),
        bind(Everywhere, "Ctrl-c", A::Abort, "", "quit without asking"),
        bind(Scope::Typing, "Enter", A::Open, "", "accept"),
        bind(Scope::Typing, "Esc", A::Back, "", "cancel"),
        bind(Scope::Typing, "Tab", A::Type(Typing::Complete), "", "complete a field, state or name"),
        bind(Scope::Typing, "Up Ctrl-p", A::Type(Typing::Recall(Backward)), "", "earlier in the history"),
        bind(Scope::Typing, "Down Ctrl-n", A::Type(Typing::Recall(Forward)), "", "later in the history"),
        bind(Scope::Typing, "Left", A::Type(Typing::Move(Backward)), "", "left"),
        bind(Scope::Typing, "Right", A::Type(Typing::Move(Forward)), "", "right"),
        bind(Scope::Typing, "Home Ctrl-a", A::Type(Typing::Jump(Backward)), "", "to the start"),
        bind(Scope::Typing, "End Ctrl-e", A::Type(Typing::Jump(Forward)), "", "to the end"),
        bind(Scope::Typing, "Backspace Ctrl-h", A::Type(Typing::Erase(Backward)), "", "erase backwards"),
        bind(Scope::Typing, "Delete", A::Type(Typing::Erase(Forward)), "", "erase forwards"),
        bind(Scope::Typing, "Ctrl-w", A::Type(Typing::EraseWord), "", "erase a word"),
        bind(Scope::Typing, "Ctrl-u", A::Type(Typing::EraseLine), "", "erase to the start"),
    ]
};

pub(super) fn action(scope: Scope, key: KeyEvent) -> Option<Action> {
    let name = name(key)?;
    let within = |scope| {
        let mut bindings = BINDINGS.iter().filter(|binding| binding.scope == scope);
        bindings.find(|binding| binding.keys.split(' ').any(|key| key == name)).map(|binding| binding.action)
    };
    within(scope)
        .or_else(|| within(Scope::Everywhere).filter(|&action| scope != Scope::Typing || action == Action::Abort))
}

/// The character that a key types. Windows reports AltGr as Ctrl and Alt together.
pub(super) fn character(key: KeyEvent) -> Option<char> {
    let is_chord = key.modifiers.contains(KeyModifiers::CONTROL) != key.modifiers.contains(KeyModifiers::ALT);
    key.code.as_char().filter(|_| !is_chord)
}

fn name(key: KeyEvent) -> Option<String> {
    let name = match key.code {
        KeyCode::Char(' ') => "Space",
        KeyCode::Char(typed) if character(key).is_some() => return Some(typed.into()),
        KeyCode::Char(typed) if key.modifiers.contains(KeyModifiers::CONTROL) => return Some(format!("Ctrl-{typed}")),
        KeyCode::BackTab => "Shift-Tab",
        KeyCode::PageDown => "PgDn",
        KeyCode::PageUp => "PgUp",
        KeyCode::Char(_) => return None,
        code => return Some(format!("{code:?}")),
    };
    Some(name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_is_bound_twice_in_one_scope() {
        for (scope, title) in Scope::TITLES {
            let bindings = BINDINGS.iter().filter(|binding| binding.scope == scope);
            let mut keys: Vec<&str> = bindings.flat_map(|binding| binding.keys.split(' ')).collect();
            keys.sort_unstable();
            assert_eq!(keys.windows(2).find(|pair| pair[0] == pair[1]), None, "{title}");
        }
    }

    #[test]
    fn typing_leaves_letters_alone_but_not_ctrl_c() {
        let press = |typed, modifiers| KeyEvent::new(KeyCode::Char(typed), modifiers);
        assert_eq!(action(Scope::Typing, press('q', KeyModifiers::NONE)), None);
        assert_eq!(action(Scope::Typing, press('c', KeyModifiers::CONTROL)), Some(Action::Abort));
        assert_eq!(character(press('@', KeyModifiers::CONTROL | KeyModifiers::ALT)), Some('@'));
    }
}
