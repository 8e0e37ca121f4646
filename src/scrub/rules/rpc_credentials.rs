//! Recognises JSON-RPC and XML-RPC calls whose parameters have no names but are likely to be credentials.

use crate::model::fold_key;

/// Parts of the names of methods that log in, authenticate, register or change a password.
const LOGIN_WORDS: &str = "login logon signin signon signup auth register registration createaccount createuser
    newaccount password passwd passphrase passcode pwd credential unlockaccount";

/// Starts of words that contain one of [`LOGIN_WORDS`] by chance, as `getAuthor` and `catalogInfo` do.
const UNRELATED_WORDS: [&str; 3] = ["author", "catalog", "dialog"];

/// Whether a method of this name is about logging in, authenticating, registering or passwords.
pub(crate) fn is_login_method(method: &str) -> bool {
    let mut letters: String = method.to_ascii_lowercase().chars().filter(char::is_ascii_alphabetic).collect();
    if letters.contains("authoriz") || letters.contains("authoris") {
        return true;
    }
    for word in UNRELATED_WORDS {
        letters = letters.replace(word, " ");
    }
    LOGIN_WORDS.split_whitespace().any(|word| letters.contains(word))
}

/// Whether `key` holds the name of a call's method.
pub(crate) fn is_method_key(key: &str) -> bool {
    ["method", "methodName", "method_name"].iter().any(|known| key.eq_ignore_ascii_case(known))
}

/// Whether `key` holds a call's parameters, or one of them as a form's `params[0]` does.
pub(crate) fn is_parameters_key(key: &str) -> bool {
    let key = fold_key(key);
    let word = key.trim_end_matches(|last: char| last.is_ascii_digit());
    matches!(word, "params" | "param" | "parameters" | "args" | "arguments")
}
