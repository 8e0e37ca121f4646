//! `schema --format csharp` writes types that compile, and that take every message there and back unchanged.

use std::{env, fs, process::Command};

use serde_json::{Value, json};
use shadowtap::decode::layers::{
    msgpack::{Style, encode_value},
    to_base64,
};

use super::traffic::{answer, download, import};
use crate::support::Tap;

/// The message that is sent as msgpack, with integers for the keys of its map.
const PACKED_PATH: &str = "/packed";

/// Stores a session of bodies that are hard to give types to.
fn import_awkward_traffic(tap: &Tap) {
    let keys = [
        "class",
        "1st",
        "",
        " ",
        "進化",
        "🎴",
        "user_id",
        "userId",
        "UserId",
        "Equals",
        "ToString",
        "a\"b\\\n\u{2028}*/",
        "$type",
        "KeysResponse",
        "OtherKeys",
        "JsonIgnoreCondition",
    ];
    let user = |rank: Value| json!({"rank": rank, "level": "12"});
    let type_names = ["list", "type", "key", "system", "binary", "messages", "optional", "protocol", "json_serializer"];
    let packed = json!({"stars": {"5": {"n": 1}, "7": {"n": 2}}, "blob": {"$bin": "AP8="}});
    let packed = encode_value(&packed, Style { integer_keys: true, ..Style::default() });
    let calls = [
        answer("/keys", keys.iter().map(|key| (*key, 1)).collect()),
        answer("/some/keys", keys.iter().map(|key| (*key, "a")).collect()),
        answer("/some/keys", json!({})),
        answer("/types", type_names.iter().map(|name| (*name, json!({*name: 1}))).collect()),
        answer("/users/1", json!({"me": user(json!(1)), "friends": [user(json!(5_000_000_000_u64)), null]})),
        answer("/users/2", json!({"me": user(json!(2)), "friends": []})),
        answer(
            "/numbers",
            json!({"i": -1, "l": i64::MIN, "u": u64::MAX, "f": 0.1, "wide": [-1, u64::MAX], "both": [0.5, i64::MAX]}),
        ),
        answer("/numbers", json!({"i": i32::MAX, "l": 0, "u": 0, "f": 2, "wide": [], "both": []})),
        answer(
            "/holes",
            json!({"absent": 1, "null": null, "either": null, "php": [], "never": null, "mixed": 1, "rare": []}),
        ),
        answer(
            "/holes",
            json!({"null": 1, "either": 0, "php": {"a": 1}, "never": null, "mixed": "1", "rare": {"7": true}}),
        ),
        answer(
            "/holes",
            json!({"absent": 0, "null": 2, "php": [], "never": null, "mixed": [{}], "blob": {"$bin": ""}}),
        ),
        answer("/maps", json!({"by_id": {"1": [1], "2026-01-01": []}, "half": {"total": 2, "17": "a"}, "none": {}})),
        answer("/maps", json!({"by_id": {}, "half": {"total": 0}, "none": {}, "odd": {"$ext": [-1, "AAAAAQ=="]}})),
        answer("/<b>&/1st", json!([[1, "a", {"b": null}], []])),
        answer("/scalar", json!(null)),
        answer("/scalar", json!(5)),
        download("http://game.test/image", 200, &[], b"\x89PNG\0"),
        download("http://game.test/nothing", 204, &[], b""),
        download(&format!("http://game.test{PACKED_PATH}"), 200, &[("Content-Type", "application/msgpack")], &packed),
    ];
    import(tap, "awkward", 1, &calls);
}

fn generate(tap: &Tap, arguments: &[&str]) -> String {
    tap.run(&[&["schema", "--format", "csharp", "--out", "types/Protocol.cs"], arguments].concat());
    fs::read_to_string(tap.path("types/Protocol.cs")).unwrap()
}

#[test]
fn types_are_as_narrow_as_the_traffic_allows() {
    let tap = Tap::new();
    import_awkward_traffic(&tap);
    let code = generate(&tap, &["awkward", "--namespace", "My.Game"]);
    let declarations = [
        "namespace My.Game\n",
        "required Me Me ",
        "required List<Me?> Friends ",
        "required long Rank ",
        "required string Level ",
        "required int I ",
        "required long L ",
        "required ulong U ",
        "required double F ",
        "required List<object> Wide ",
        "public int? Absent ",
        "required int? Null ",
        "public Optional<int?> Either ",
        "required OrEmptyArray<Php> Php ",
        "required Dictionary<string, List<int>> ById ",
        "required Dictionary<long, Star> Stars ",
        "required Binary Blob ",
        "[Key(\"進化\"), JsonPropertyName(\"進化\")]\n        public required int 進化 ",
    ];
    for declaration in declarations {
        assert!(code.contains(declaration), "{declaration} in {code}");
    }
    assert!(tap.error(&["schema", "awkward", "--format", "csharp", "--out", "types/Protocol.cs"]).contains("--force"));
}

#[test]
fn a_secret_key_or_name_is_not_in_the_code() {
    let tap = Tap::new();
    import(
        &tap,
        "one",
        1,
        &[answer("/s/sesame-open-sesame", json!({"token": "sesame-open-sesame", "sesame-open-sesame": 1}))],
    );
    let code = generate(&tap, &["one"]);
    assert!(!code.to_lowercase().contains("sesame") && code.contains("OtherKeys { get"), "{code}");
}

/// With `MESSAGEPACK_DLLS`, a folder that has MessagePack-CSharp's assemblies, the messages go through that too.
#[test]
#[ignore = "needs dotnet"]
fn every_message_goes_through_its_type_and_back() {
    let tap = Tap::new();
    import_awkward_traffic(&tap);
    tap.run(&["demo", "--headless", "--name", "demo"]);
    generate(&tap, &["awkward", "demo", "--keep-secrets"]);

    let mut messages = tap.search("not kind:control not kind:error");
    for message in &mut messages {
        let style = Style { integer_keys: message["name"] == PACKED_PATH, ..Style::default() };
        message["msgpack"] = to_base64(&encode_value(&message["body"], style)).into();
    }
    let lines: String = messages.iter().map(|message| format!("{message}\n")).collect();
    fs::write(tap.path("types/messages.ndjson"), lines).unwrap();

    let dotnet = |arguments: &[&str]| {
        let mut command = Command::new("dotnet");
        command.args(arguments).current_dir(tap.path("types"));
        command.env("DOTNET_CLI_TELEMETRY_OPTOUT", "1").env("DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE", "1");
        command.env("DOTNET_CLI_HOME", tap.path("home")).env("DOTNET_GENERATE_ASPNET_CERTIFICATE", "false");
        let output = command.env("DOTNET_NOLOGO", "1").output().expect("dotnet is on the PATH");
        let printed = String::from_utf8_lossy(&output.stdout).into_owned();
        assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
        printed
    };
    let (messagepack, through_messagepack) = match env::var("MESSAGEPACK_DLLS") {
        Ok(folder) => (format!(r#"<ItemGroup><Reference Include="{folder}/*.dll"/></ItemGroup>"#), messages.len()),
        Err(_) => ("<PropertyGroup><DefineConstants>NO_MESSAGEPACK</DefineConstants></PropertyGroup>".into(), 0),
    };
    let project = format!(
        r#"<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>
            <OutputType>Exe</OutputType><TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>
            <Nullable>enable</Nullable><TreatWarningsAsErrors>true</TreatWarningsAsErrors><UseAppHost>false</UseAppHost>
        </PropertyGroup>{messagepack}</Project>"#
    );
    fs::write(tap.path("types/RoundTrip.csproj"), project).unwrap();
    fs::write(tap.path("types/RoundTrip.cs"), include_str!("RoundTrip.cs")).unwrap();
    // With no package source, the build asks no server.
    let no_sources = "<configuration><packageSources><clear/></packageSources></configuration>";
    fs::write(tap.path("types/nuget.config"), no_sources).unwrap();

    dotnet(&["build", "--disable-build-servers", "--output", "built"]);
    let result = dotnet(&["built/RoundTrip.dll", "messages.ndjson"]);
    assert_eq!(result.trim(), format!("json {}, messagepack {through_messagepack}, failures 0", messages.len()));
}
