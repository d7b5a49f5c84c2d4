//! Real Chromium, driven through its DevTools protocol over a pipe. Clicks and keys are real input events.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::check::PATIENCE;
use super::{Fields, await_some, await_true, cli, home};

pub const DESKTOP: (u32, u32) = (1200, 800);
pub const PHONE: (u32, u32) = (375, 700);

pub struct Browser(RefCell<Connection>);

struct Connection {
    process: Child,
    replies: BufReader<ChildStdout>,
    last_id: u64,
    events: Vec<Value>,
}

pub struct Tab<'a> {
    browser: &'a Browser,
    session: String,
}

/// A folder that the sandbox does not hide, as that of a browser which yog has never heard of.
pub fn profile() -> PathBuf {
    home().join("profile")
}

impl Browser {
    pub fn launch() -> Self {
        let flags = "--headless --remote-debugging-pipe --no-sandbox --disable-gpu --no-first-run --disable-sync \
            --disable-background-networking --disable-component-update --password-store=basic";
        let script =
            format!("exec chromium {flags} --user-data-dir={} 3<&0 4>&1 </dev/null &>/dev/null", profile().display());
        let mut process =
            Command::new("bash").args(["-c", &script]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        Self(RefCell::new(Connection { process, replies, last_id: 0, events: Vec::new() }))
    }

    pub fn tab(&self, url: &str) -> Tab<'_> {
        let target = self.call(None, "Target.createTarget", json!({"url": "about:blank"}));
        let attached =
            self.call(None, "Target.attachToTarget", json!({"targetId": target["targetId"], "flatten": true}));
        let tab = Tab { browser: self, session: attached.text("sessionId").to_owned() };
        for domain in ["Page", "Runtime", "Log", "Network"] {
            tab.call(&format!("{domain}.enable"), json!({}));
        }
        tab.resize(DESKTOP, "light");
        tab.open(url);
        tab
    }

    /// Runs `yog web`, and signs in as a person does.
    pub fn signed_in(&self) -> Tab<'_> {
        let invitation = cli(&["web"]).json();
        let tab = self.tab(invitation.text("url"));
        tab.sign_in(invitation.text("code"));
        tab
    }

    /// The parameters of each event of this kind so far, such as `Log.entryAdded`.
    pub fn events(&self, method: &str) -> Vec<Value> {
        self.0
            .borrow()
            .events
            .iter()
            .filter(|event| event["method"] == method)
            .map(|event| event["params"].clone())
            .collect()
    }

    /// No script has failed, and no page has broken its content policy.
    #[track_caller]
    pub fn assert_no_errors(&self) {
        let mut errors = self.events("Runtime.exceptionThrown");
        errors.extend(self.events("Log.entryAdded").into_iter().filter(|own| own["entry"]["source"] == "security"));
        assert_eq!(errors, [] as [Value; 0]);
    }

    /// Ends the browser as its menu does, so that it writes all of its profile.
    pub fn close(self) {
        let mut connection = self.0.into_inner();
        connection.send(None, "Browser.close", json!({}));
        connection.process.wait().unwrap();
    }

    #[track_caller]
    fn call(&self, session: Option<&str>, method: &str, parameters: Value) -> Value {
        let connection = &mut *self.0.borrow_mut();
        let id = connection.send(session, method, parameters);
        loop {
            let mut bytes = Vec::new();
            connection.replies.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has ended");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == id {
                return message["result"].take();
            }
            if message["method"] == "Page.javascriptDialogOpening" {
                connection.send(message["sessionId"].as_str(), "Page.handleJavaScriptDialog", json!({"accept": true}));
            }
            connection.events.push(message);
        }
    }
}

impl Connection {
    fn send(&mut self, session: Option<&str>, method: &str, parameters: Value) -> u64 {
        self.last_id += 1;
        let mut message = json!({"id": self.last_id, "method": method, "params": parameters});
        if let Some(session) = session {
            message["sessionId"] = session.into();
        }
        write!(self.process.stdin.as_ref().unwrap(), "{message}\0").unwrap();
        self.last_id
    }
}

impl Tab<'_> {
    pub fn call(&self, method: &str, parameters: Value) -> Value {
        self.browser.call(Some(&self.session), method, parameters)
    }

    /// The value of an expression. It is null if that throws.
    pub fn eval(&self, expression: &str) -> Value {
        let parameters = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        self.call("Runtime.evaluate", parameters)["result"]["value"].take()
    }

    /// Goes to an address as if it were typed. A path is on the host that the tab shows.
    pub fn open(&self, address: &str) {
        let origin = if address.starts_with('/') { self.eval("location.origin") } else { "".into() };
        self.eval("window.isEarlierPage = true");
        self.call("Page.navigate", json!({"url": format!("{}{address}", origin.as_str().unwrap())}));
        self.until("!window.isEarlierPage && document.readyState === 'complete'");
    }

    pub fn resize(&self, (width, height): (u32, u32), scheme: &str) {
        self.call(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}),
        );
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    #[track_caller]
    pub fn sign_in(&self, code: &str) {
        self.click("#code");
        self.write(code);
        self.press("Enter");
        self.until("document.querySelector('main h1') !== null");
    }

    #[track_caller]
    pub fn until(&self, condition: &str) {
        await_true(condition, || self.eval(condition) == true);
    }

    /// What a reader sees.
    pub fn text(&self) -> String {
        self.eval("document.body.innerText").as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub fn await_text(&self, part: &str) -> String {
        let began = std::time::Instant::now();
        await_some(part, || {
            let text = self.text();
            assert!(text.contains(part) || began.elapsed() < PATIENCE * 2 / 3, "wanted {part:?} in:\n{text}");
            text.contains(part).then_some(text)
        })
    }

    /// Clicks the first element that a selector finds, once it is there and nothing covers it.
    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.click_on(selector, "");
    }

    /// As [`Self::click`], of the elements that have this text.
    #[track_caller]
    pub fn click_on(&self, selector: &str, text: &str) {
        let find = format!(
            "{{ const target = [...document.querySelectorAll({})].find((own) => own.checkVisibility() && own.textContent.includes({}));
                target.scrollIntoView({{block: 'center'}});
                const box = target.getClientRects()[0], x = box.x + Math.min(box.width / 2, 20), y = box.y + box.height / 2;
                const isReady = !document.querySelector('.settling, main[aria-busy]') && target.contains(document.elementFromPoint(x, y));
                isReady ? {{x, y}} : null }}",
            Value::from(selector),
            Value::from(text)
        );
        let place = await_some(&format!("{selector} {text}"), || Some(self.eval(&find)).filter(Value::is_object));
        for kind in ["mousePressed", "mouseReleased"] {
            self.call(
                "Input.dispatchMouseEvent",
                json!({"type": kind, "x": place["x"], "y": place["y"], "button": "left", "clickCount": 1}),
            );
        }
    }

    pub fn write(&self, text: &str) {
        self.call("Input.insertText", json!({"text": text}));
    }

    /// Presses a character's key, `Enter`, `Ctrl+Enter`, `Tab` or `Escape`.
    pub fn press(&self, key: &str) {
        let (modifiers, key) = key.strip_prefix("Ctrl+").map_or((0, key), |key| (2, key));
        let (code, text) = match key {
            "Enter" => (13, "\r"),
            "Tab" => (9, ""),
            "Escape" => (27, ""),
            character => (0, character),
        };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code, "modifiers": modifiers});
            self.call("Input.dispatchKeyEvent", event);
        }
    }
}
