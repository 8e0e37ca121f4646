//! The one table that binds keys to actions. It also fills the list under `?` and the line of hints.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::cursor::Motion;
use crate::view::ListDirection;

/// Where a key binding applies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum KeyScope {
    Traffic,
    Record,
    Battle,
    /// Every screen that does not bind the key itself.
    Everywhere,
    /// Any prompt that is being typed in.
    Typing,
}

impl KeyScope {
    /// Each scope with its heading in the list of keys.
    pub(super) const TITLES: [(Self, &str); 5] = [
        (Self::Traffic, "Traffic"),
        (Self::Record, "One record"),
        (Self::Battle, "Battle"),
        (Self::Everywhere, "Everywhere"),
        (Self::Typing, "While typing"),
    ];
}

/// What a key does. The help texts in [`BINDINGS`] describe each action.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum KeyAction {
    Move(Motion),
    Open,
    Back,
    Quit,
    ForceQuit,
    Help,
    Filter,
    ToggleFollowing,
    ToggleHeartbeats,
    FocusNames,
    TogglePreview,
    ToggleMark,
    Comment,
    Compare,
    Export,
    Report,
    ListFindings,
    ToggleBattle,
    ToggleRepeats,
    ResizeCards,
    /// Goes to the neighbouring record on the record screen, or to the neighbouring turn on the battle screen.
    Skip(ListDirection),
    SwitchTab(ListDirection),
    SwitchPane,
    Fold,
    Unfold,
    FoldAll,
    UnfoldAll,
    Search,
    NextMatch(ListDirection),
    Copy(CopyTarget),
    Intercept(InterceptAction),
    EditLine(LineEdit),
}

/// What to copy of the selected value or record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CopyTarget {
    Value,
    Path,
    /// A query term that matches the selection.
    Filter,
}

/// An action that changes traffic, and so needs a proxy in this process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum InterceptAction {
    SetBreakpoint,
    Edit,
    Resume,
    ResumeAll,
    Drop,
    Resend,
}

/// A change to the text or the caret of a prompt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum LineEdit {
    Complete,
    /// Replaces the text with a later or an earlier entry of the history.
    Recall(ListDirection),
    /// Moves the caret by one character.
    Move(ListDirection),
    /// Moves the caret to the end or the start of the line.
    Jump(ListDirection),
    /// Erases the character after or before the caret.
    Erase(ListDirection),
    EraseWord,
    EraseToStart,
}

/// One row of the table of keys.
pub(super) struct KeyBinding {
    pub(super) scope: KeyScope,
    /// The keys, separated by spaces and spelled as [`key_name`] spells them.
    pub(super) keys: &'static str,
    pub(super) action: KeyAction,
    /// The action's word in the line of hints, or empty to leave it out of that line.
    pub(super) hint: &'static str,
    /// The action's description in the list of keys.
    pub(super) help: &'static str,
}

const fn bind(
    scope: KeyScope,
    keys: &'static str,
    action: KeyAction,
    hint: &'static str,
    help: &'static str,
) -> KeyBinding {
    KeyBinding { scope, keys, action, hint, help }
}

/// Every key binding, in the order in which the hints and the list of keys show them.
pub(super) const BINDINGS: &[KeyBinding] = {
    use InterceptAction as I;
    use KeyAction as A;
    use KeyScope::{Battle, Everywhere, Record, Traffic, Typing};
    use LineEdit as L;
    use ListDirection::{Backward, Forward};
    &[
        bind(Traffic, "Enter l Right", A::Open, "open", "open the record"),
        bind(Traffic, "f /", A::Filter, "filter", "filter, in the query language"),
        bind(Traffic, "Tab", A::FocusNames, "names", "choose among the endpoints and URIs seen"),
        bind(Traffic, "H", A::ToggleHeartbeats, "heartbeats", "show or fold heartbeats and acks"),
        bind(Traffic, "v", A::TogglePreview, "", "show or hide the body under the list"),
        bind(Record, "Tab", A::SwitchTab(Forward), "tabs", "next tab: body, headers, hex, layers"),
        bind(Record, "Shift-Tab", A::SwitchTab(Backward), "", "previous tab"),
        bind(Record, "Enter Space", A::Open, "fold", "fold or unfold; unpack a long or packed value"),
        bind(Record, "/", A::Search, "search", "search this pane, or else the other"),
        bind(Record, "n", A::NextMatch(Forward), "", "next match, or next difference in a comparison"),
        bind(Record, "N", A::NextMatch(Backward), "", "previous match or difference"),
        bind(Record, "w", A::SwitchPane, "other side", "go to the request, answer or other record"),
        bind(Record, "p", A::Copy(CopyTarget::Path), "", "copy the value's path"),
        bind(Record, "f", A::Filter, "", "filter the traffic by this value"),
        bind(Record, "h Left", A::Fold, "", "fold, or go to the parent"),
        bind(Record, "l Right", A::Unfold, "", "unfold"),
        bind(Record, "-", A::FoldAll, "", "fold everything"),
        bind(Record, "+ =", A::UnfoldAll, "", "unfold everything"),
        bind(Record, "J ]", A::Skip(Forward), "next", "next record"),
        bind(Record, "K [", A::Skip(Backward), "", "previous record"),
        bind(Battle, "Enter l Right", A::Open, "open", "open the message"),
        bind(Battle, "J ]", A::Skip(Forward), "next turn", "next turn"),
        bind(Battle, "K [", A::Skip(Backward), "", "previous turn"),
        bind(Battle, "H", A::ToggleRepeats, "repeats", "fold or show relays, echoes and gestures"),
        bind(Battle, "Tab", A::ResizeCards, "cards", "give the cards more room, or less"),
        bind(Everywhere, "j Down", A::Move(Motion::Rows(1)), "", "down"),
        bind(Everywhere, "k Up", A::Move(Motion::Rows(-1)), "", "up"),
        bind(Everywhere, "PgDn Ctrl-f Space", A::Move(Motion::HalfPages(2)), "", "a page down"),
        bind(Everywhere, "PgUp Ctrl-b", A::Move(Motion::HalfPages(-2)), "", "a page up"),
        bind(Everywhere, "Ctrl-d", A::Move(Motion::HalfPages(1)), "", "half a page down"),
        bind(Everywhere, "Ctrl-u", A::Move(Motion::HalfPages(-1)), "", "half a page up"),
        bind(Everywhere, "g Home", A::Move(Motion::First), "", "to the start"),
        bind(Everywhere, "G End", A::Move(Motion::Last), "", "to the end"),
        bind(Everywhere, "F", A::ToggleFollowing, "", "follow new rows, or stop"),
        bind(Everywhere, "b", A::ToggleBattle, "battle", "the battle, turn by turn"),
        bind(Everywhere, "!", A::ListFindings, "findings", "list the findings, and jump to one"),
        bind(Everywhere, "m", A::ToggleMark, "mark", "mark or unmark"),
        bind(Everywhere, ";", A::Comment, "", "comment"),
        bind(Everywhere, "c", A::Compare, "", "compare two marked records"),
        bind(Everywhere, "x", A::Export, "export", "export the marked records"),
        bind(Everywhere, "R", A::Report, "", "write the session as an HTML report"),
        bind(Everywhere, "y", A::Copy(CopyTarget::Value), "copy", "copy the value, or the row's body"),
        bind(Everywhere, "Y", A::Copy(CopyTarget::Filter), "", "copy a filter for it"),
        bind(Everywhere, "B i", A::Intercept(I::SetBreakpoint), "", "hold messages that match a query"),
        bind(Everywhere, "e", A::Intercept(I::Edit), "", "edit a held message, or a request to send again"),
        bind(Everywhere, "a", A::Intercept(I::Resume), "", "resume the held message"),
        bind(Everywhere, "A", A::Intercept(I::ResumeAll), "", "resume every held message"),
        bind(Everywhere, "d", A::Intercept(I::Drop), "", "drop the held message"),
        bind(Everywhere, "r", A::Intercept(I::Resend), "", "send the request again"),
        bind(Everywhere, "?", A::Help, "", "this list"),
        bind(Everywhere, "Esc", A::Back, "", "back; stop a search; clear the filter"),
        bind(Everywhere, "q", A::Quit, "", "back, or quit"),
        bind(Everywhere, "Ctrl-c", A::ForceQuit, "", "quit without asking"),
        bind(Typing, "Enter", A::Open, "", "accept"),
        bind(Typing, "Esc", A::Back, "", "cancel"),
        bind(Typing, "Tab", A::EditLine(L::Complete), "", "complete a field, state or name"),
        bind(Typing, "Up Ctrl-p", A::EditLine(L::Recall(Backward)), "", "earlier in the history"),
        bind(Typing, "Down Ctrl-n", A::EditLine(L::Recall(Forward)), "", "later in the history"),
        bind(Typing, "Left", A::EditLine(L::Move(Backward)), "", "left"),
        bind(Typing, "Right", A::EditLine(L::Move(Forward)), "", "right"),
        bind(Typing, "Home Ctrl-a", A::EditLine(L::Jump(Backward)), "", "to the start"),
        bind(Typing, "End Ctrl-e", A::EditLine(L::Jump(Forward)), "", "to the end"),
        bind(Typing, "Backspace Ctrl-h", A::EditLine(L::Erase(Backward)), "", "erase backwards"),
        bind(Typing, "Delete", A::EditLine(L::Erase(Forward)), "", "erase forwards"),
        bind(Typing, "Ctrl-w", A::EditLine(L::EraseWord), "", "erase a word"),
        bind(Typing, "Ctrl-u", A::EditLine(L::EraseToStart), "", "erase to the start"),
    ]
};

/// Returns the bindings of exactly that scope.
pub(super) fn bindings_in(scope: KeyScope) -> impl Iterator<Item = &'static KeyBinding> {
    BINDINGS.iter().filter(move |binding| binding.scope == scope)
}

/// Returns the action that `key` has in `scope`, or `None` if it is not bound there.
pub(super) fn action_for(scope: KeyScope, key: KeyEvent) -> Option<KeyAction> {
    let name = key_name(key)?;
    let find = |scope| bindings_in(scope).find(|binding| binding.keys.split(' ').any(|key| key == name));
    if let Some(binding) = find(scope) {
        return Some(binding.action);
    }

    // In a prompt, letters are text. Only the key that quits keeps its usual meaning.
    let action = find(KeyScope::Everywhere)?.action;
    if scope == KeyScope::Typing && action != KeyAction::ForceQuit { None } else { Some(action) }
}

/// Returns the character that a key types, or `None` for a key that types nothing or is pressed with Ctrl or Alt.
pub(super) fn typed_character(key: KeyEvent) -> Option<char> {
    // Windows reports AltGr as Ctrl and Alt together.
    let is_shortcut = key.modifiers.contains(KeyModifiers::CONTROL) != key.modifiers.contains(KeyModifiers::ALT);
    if is_shortcut { None } else { key.code.as_char() }
}

/// Returns a key's name as [`BINDINGS`] spells it, or `None` for a character that is pressed with Alt.
fn key_name(key: KeyEvent) -> Option<String> {
    let name = match key.code {
        KeyCode::Char(' ') => "Space".into(),
        KeyCode::Char(character) if typed_character(key).is_some() => character.into(),
        KeyCode::Char(character) if key.modifiers.contains(KeyModifiers::CONTROL) => format!("Ctrl-{character}"),
        KeyCode::Char(_) => return None,
        KeyCode::BackTab => "Shift-Tab".into(),
        KeyCode::PageDown => "PgDn".into(),
        KeyCode::PageUp => "PgUp".into(),
        code => format!("{code:?}"),
    };
    Some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_is_bound_twice_in_one_scope() {
        for (scope, title) in KeyScope::TITLES {
            let mut keys: Vec<&str> = bindings_in(scope).flat_map(|binding| binding.keys.split(' ')).collect();
            keys.sort_unstable();
            assert_eq!(keys.windows(2).find(|pair| pair[0] == pair[1]), None, "{title}");
        }
    }

    #[test]
    fn typing_leaves_letters_alone_but_not_ctrl_c() {
        let press = |typed, modifiers| KeyEvent::new(KeyCode::Char(typed), modifiers);
        assert_eq!(action_for(KeyScope::Typing, press('q', KeyModifiers::NONE)), None);
        assert_eq!(action_for(KeyScope::Typing, press('c', KeyModifiers::CONTROL)), Some(KeyAction::ForceQuit));
        assert_eq!(typed_character(press('@', KeyModifiers::CONTROL | KeyModifiers::ALT)), Some('@'));
    }
}
