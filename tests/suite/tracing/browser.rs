//! A headless Chromium, driven by the DevTools protocol over a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

/// The protocol uses descriptors 3 and 4. The time limit ends a test that hangs.
const LAUNCH: &str = r#"exec timeout 300 chromium --headless --remote-debugging-pipe \
    --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --host-resolver-rules='MAP * ~NOTFOUND' \
    --window-size=1300,1600 "$@" 3<&0 4>&1 >/dev/null 2>&1"#;

pub struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    /// Exceptions, messages on the console, dialogs, and requests for anything but the page.
    pub complaints: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    pub fn open(page: &Path) -> Self {
        let profile = TempDir::new().unwrap();
        let mut process = Command::new("sh")
            .args(["-c", LAUNCH, "sh"])
            .arg(format!("--user-data-dir={}", profile.path().display()))
            // Chromium does not start as root with its sandbox.
            .args(
                rustix::process::geteuid()
                    .is_root()
                    .then_some("--no-sandbox"),
            )
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut browser = Self {
            replies: BufReader::new(process.stdout.take().unwrap()),
            process,
            session: None,
            complaints: Vec::new(),
            _profile: profile,
        };
        let tab = browser.ask("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = Some(browser.ask("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.ask(&format!("{domain}.enable"), json!({}));
        }
        let url = format!("file://{}", page.display());
        browser.ask("Page.navigate", json!({ "url": url }));
        browser.evaluate("document.readyState == 'complete' || new Promise(done => onload = done)");
        browser
    }

    fn ask(&mut self, method: &str, parameters: Value) -> Value {
        let mut request = json!({ "id": 1, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        let requests = self.process.stdin.as_mut().unwrap();
        requests
            .write_all(format!("{request}\0").as_bytes())
            .unwrap();
        loop {
            let mut text = Vec::new();
            self.replies.read_until(0, &mut text).unwrap();
            assert_eq!(text.pop(), Some(0), "Chromium ended during {request}");
            let mut message: Value = serde_json::from_slice(&text).unwrap();
            let url = message["params"]["request"]["url"]
                .as_str()
                .unwrap_or_default();
            match message["method"].as_str() {
                None => {
                    assert!(message["error"].is_null(), "{message} for {request}");
                    return message["result"].take();
                }
                Some("Network.requestWillBeSent")
                    if url.ends_with("report.html") || url == "data:," => {}
                Some(
                    "Network.requestWillBeSent"
                    | "Runtime.exceptionThrown"
                    | "Runtime.consoleAPICalled"
                    | "Log.entryAdded",
                ) => self.complaints.push(message),
                Some("Page.javascriptDialogOpening") => panic!("the page opened {message}"),
                Some(_) => {}
            }
        }
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        let request =
            json!({ "expression": expression, "awaitPromise": true, "returnByValue": true });
        let mut reply = self.ask("Runtime.evaluate", request);
        assert!(reply["exceptionDetails"].is_null(), "{reply}");
        reply["result"]["value"].take()
    }

    /// The text of an element, once the page has drawn what it was going to.
    pub fn text(&mut self, id: &str) -> String {
        self.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))");
        let text = self.evaluate(&format!("document.getElementById('{id}').textContent"));
        text.as_str().unwrap().into()
    }

    pub fn table(&mut self, id: &str) -> Vec<Vec<String>> {
        let rows = format!("document.querySelectorAll('#{id} tbody tr')");
        let cells = format!("[...{rows}].map(row => [...row.cells].map(cell => cell.textContent))");
        serde_json::from_value(self.evaluate(&cells)).unwrap()
    }

    /// A mouse event, such as `Moved`, this many pixels into an element.
    pub fn mouse(&mut self, event: &str, id: &str, [x, y]: [f64; 2]) {
        let place = self.evaluate(&format!(
            "document.getElementById('{id}').scrollIntoView({{ block: 'nearest' }});
             document.getElementById('{id}').getBoundingClientRect().toJSON()"
        ));
        let [x, y] =
            [("x", x), ("y", y)].map(|(axis, offset)| place[axis].as_f64().unwrap() + offset);
        let button = if event == "Moved" { "none" } else { "left" };
        let event = json!({ "type": format!("mouse{event}"), "x": x, "y": y, "button": button, "clickCount": 1 });
        self.ask("Input.dispatchMouseEvent", event);
    }

    pub fn click(&mut self, id: &str) {
        self.mouse("Pressed", id, [5.0, 5.0]);
        self.mouse("Released", id, [5.0, 5.0]);
    }
}

impl Drop for Browser {
    /// Chromium ends when its pipe is closed, which waiting does.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}
