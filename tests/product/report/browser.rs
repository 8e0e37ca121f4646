//! A headless Chromium, driven over the DevTools protocol on a pipe, so that it listens on no port.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::CHROMIUM_FLAGS;

/// The events that a healthy page never causes.
const TROUBLE_EVENTS: [&str; 3] = ["Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening"];

/// One tab of a browser that ends when this is dropped.
pub(super) struct Browser {
    process: Child,
    answers: BufReader<ChildStdout>,
    last_id: u64,
    session: Option<Value>,
    _profile: TempDir,
}

impl Browser {
    pub(super) fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("sh");
        // Chromium reads commands from descriptor 3, and answers on 4.
        command
            .args(["-c", "exec chromium \"$@\" 3<&0 4>&1 </dev/null >&2", "sh"])
            .args(CHROMIUM_FLAGS)
            .arg("--remote-debugging-pipe");
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        if nix::unistd::geteuid().is_root() {
            command.arg("--no-sandbox");
        }
        command.arg("about:blank").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn().unwrap();

        let answers = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self { process, answers, last_id: 0, session: None, _profile: profile };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attached = browser.call("Target.attachToTarget", json!({"targetId": target["targetId"], "flatten": true}));
        browser.session = Some(attached["sessionId"].clone());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    /// Opens a file in a window of this width, with the system's colour scheme `light` or `dark`.
    pub(super) fn open(&mut self, file: &Path, width: u32, scheme: &str) {
        let metrics = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.call("Emulation.setEmulatedMedia", json!({"features": features}));
        self.send("Page.navigate", json!({"url": url::Url::from_file_path(file).unwrap().as_str()}));
        while self.receive()["method"] != "Page.loadEventFired" {}
    }

    /// Returns the value of a JavaScript expression, in which `all(selector)` is the array of the matching elements.
    #[track_caller]
    pub(super) fn evaluate(&mut self, expression: &str) -> Value {
        let script = format!("{{ const all = (selector) => [...document.querySelectorAll(selector)]; {expression} }}");
        let outcome = self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}));
        assert!(outcome.get("exceptionDetails").is_none(), "{expression}: {outcome}");
        outcome["result"]["value"].clone()
    }

    /// Returns the text of each element that matches, a line for each.
    pub(super) fn text(&mut self, selector: &str) -> String {
        let expression = format!("all({}).map((found) => found.textContent).join('\\n')", json!(selector));
        self.evaluate(&expression).as_str().unwrap().into()
    }

    /// Clicks with the mouse on the middle of the first element that matches.
    pub(super) fn click(&mut self, selector: &str) {
        let place = self.evaluate(&format!(
            "const [found] = all({}); found.scrollIntoView({{block: 'nearest'}});
             if (found.getBoundingClientRect().top < 50) window.scrollBy(0, -50);
             const box = found.getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2]",
            json!(selector)
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": place[0], "y": place[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// Presses a key, named as `KeyboardEvent.key` names it.
    pub(super) fn press(&mut self, key: &str) {
        let text = if key.chars().count() == 1 { key } else { "" };
        self.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": key, "text": text}));
        self.call("Input.dispatchKeyEvent", json!({"type": "keyUp", "key": key}));
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.send(method, parameters);
        loop {
            let answer = self.receive();
            if answer["id"] == self.last_id {
                assert!(answer.get("error").is_none(), "{method}: {answer}");
                return answer["result"].clone();
            }
        }
    }

    fn send(&mut self, method: &str, parameters: Value) {
        self.last_id += 1;
        let mut message = json!({"id": self.last_id, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        let commands = self.process.stdin.as_mut().unwrap();
        commands.write_all(format!("{message}\0").as_bytes()).expect("chromium is installed and running");
    }

    /// Returns the next message, and fails if the page threw, logged, showed a dialog or fetched anything.
    fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.answers.read_until(0, &mut bytes).unwrap();
        bytes.pop().expect("chromium is installed and running");
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        let is_fetch = message["method"] == "Network.requestWillBeSent" && message["params"]["type"] != "Document";
        assert!(!is_fetch && TROUBLE_EVENTS.iter().all(|event| message["method"] != *event), "{message}");
        message
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium ends, with all its helpers, when its pipe closes.
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}
