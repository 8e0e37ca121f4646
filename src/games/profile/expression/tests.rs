//! Tests of expressions on their own: published vectors for the functions, mistakes, and limits.

use std::collections::BTreeMap;

use proptest::prelude::*;
use toml::Spanned;

use super::{Compiler, Definitions, Expression, Place, Secrecy, without_secret_texts};
use crate::{games::Keys, testing::seeded};

fn compile_with(text: &str, values: &[(String, String)]) -> Result<Expression, String> {
    let values = values.iter().map(|(name, text)| (name.clone(), Spanned::new(0..0, text.clone()))).collect();
    let definitions =
        Definitions { keys: &BTreeMap::new(), tables: &BTreeMap::new(), values: &values, remembered: Vec::new() };
    let mut compiler = Compiler::new("p", &definitions, &Keys::default()).unwrap();
    compiler.compile(&Spanned::new(0..0, text.into()), Place::ANYWHERE, Secrecy::Secret).map_err(|why| why.to_string())
}

fn compile(text: &str) -> Result<Expression, String> {
    compile_with(text, &[])
}

fn value(text: &str) -> String {
    String::from_utf8(compile(text).unwrap().as_constant().unwrap().to_vec()).unwrap()
}

#[test]
fn hashes_and_hmacs_agree_with_their_standards() {
    // RFC 1321, FIPS 180, and the second case of RFC 2202 and of RFC 4231.
    const JEFE: &str = "('Jefe', 'what do ya want for nothing?')";
    for (call, start) in [
        ("md5('abc')".into(), "900150983cd24fb0d6963f7d28e17f72"),
        ("sha1('abc')".into(), "a9993e364706816aba3e25717850c26c9cd0d89d"),
        ("sha256('abc')".into(), "ba7816bf8f01cfea414140de5dae2223"),
        ("sha512('abc')".into(), "ddaf35a193617abacc417349ae204131"),
        (format!("hmac_md5{JEFE}"), "750c783e6ab0b503eaa86e310a5db738"),
        (format!("hmac_sha1{JEFE}"), "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79"),
        (format!("hmac_sha256{JEFE}"), "5bdcc146bf60754e6a042426089575c7"),
        (format!("hmac_sha512{JEFE}"), "164b7a7bfcf819e2e395fbe73b56e0a3"),
    ] {
        assert!(value(&format!("hex({call})")).starts_with(start), "{call}");
    }
}

#[test]
fn values_are_cut_joined_and_spelled() {
    for (text, expected) in [
        ("'ab' + \"c'\" + 'd'", "abc'd"),
        ("'abcdef'[1:3] + 'abcdef'[-2:] + 'abc'[:-1] + 'abc'[2:1] + 'x'[0:99]", "bcefabx"),
        ("('ab' + 'cd')[1:3]", "bc"),
        ("upper(hex(xor(unhex('0f0ff0'), unhex('ff00'))))", "F00F0F"),
        ("hex(utf16('aé'))", "6100e900"),
        ("base64(unbase64('YQ'))", "YQ=="),
        ("hex(pad('a', 3) + pad('abc', 1) + zeros(1))", "6100006100"),
        ("before(after('a=1&token=xyz&b=2', 'token='), '&') + before('end', '&')", "xyzend"),
        ("reverse(lower(without('A-B:C', '-:')))", "cba"),
    ] {
        assert_eq!(value(text), expected, "{text}");
    }
}

#[test]
fn a_mistake_is_explained_without_its_texts() {
    for (text, expected) in [
        ("md5('s3cret'", "a ) belongs at character 13"),
        ("'s3cret", "a text has no closing quote"),
        ("s3cret", "a name here is not in [keys]"),
        ("shal('s3cret')", "did you mean sha1?"),
        ("hmac_sha1('s3cret')", "hmac_sha1 takes 2 values"),
        ("header(X)", "header takes one name in quotes"),
        ("unhex('s3cret')", "not hex"),
        ("'s3cret'[3]", "the : of a slice"),
        ("rsa_sign_sha1('s3cret', body)", "no RSA key"),
        ("request.body", "of its own message"),
    ] {
        let error = compile(text).err().unwrap();
        assert!(error.contains(expected) && !error.contains("s3cret"), "{text}: {error}");
    }
}

#[test]
fn no_expression_makes_unbounded_work() {
    let refused = |result: Result<Expression, String>, why: &str| assert!(result.err().unwrap().contains(why), "{why}");
    refused(compile(&format!("{}body{}", "hex(".repeat(7), ")".repeat(7))), "times as long");
    refused(compile(&format!("{}'a'{}", "hex(".repeat(20), ")".repeat(20))), "a constant may have");
    refused(compile(&"(".repeat(100_000)), "nested");
    refused(compile(&format!("body{}", "[1:]".repeat(100_000))), "nested");
    refused(compile(&format!("{}body{}", "hex(or('',".repeat(7), "))".repeat(7))), "times as long");
    refused(compile("zeros(999999999)"), "a length is");
    refused(compile(&["rsa_sign_sha1(given, body)"; 5].join("+")), "parts");

    let doubling: Vec<_> = (0..60).map(|n| (format!("v{n}"), format!("md5(v{0} + v{0})", n + 1))).collect();
    refused(compile_with("v0", &[doubling, vec![("v60".into(), "body".into())]].concat()), "parts");
    refused(compile_with("a", &[("a".into(), "md5(b)".into()), ("b".into(), "a".into())]), "a is computed from itself");
}

#[test]
fn a_stored_expression_keeps_its_names_and_loses_its_salts() {
    assert_eq!(
        without_secret_texts(
            "md5(request.header('X-Nonce')+' '+(body + 'pepper')[2:]+t[after(field('a.b'),'token=')])"
        ),
        "md5(request.header('X-Nonce') + ' ' + (body + given)[2:] + t[after(field('a.b'), 'token=')])"
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_compiles_or_is_refused_and_so_does_its_stored_form(
        words in prop::collection::vec(prop::sample::select(vec![
            "md5(", "xor(", "pad(", "after(", "unhex(", "field(", "body", "path", "'é'", "'abcd'", "\"'\"", "'", ")", "(",
            ",", "+", "[", "]", ":", "-1", "3", " ", "request.", "é",
        ]), 0..10),
    ) {
        let text = words.concat();
        if compile(&text).is_ok() {
            prop_assert!(compile(&without_secret_texts(&text)).is_ok());
        }
    }
}
