//! Headless Chromium or Firefox, driven by the WebDriver protocol. `ONECYCLE_BROWSER` chooses.

use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs, thread};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use ureq::Agent;

/// The key under which WebDriver names an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
/// WebDriver's codes for keys.
pub const HOME: &str = "\u{e011}";
pub const END: &str = "\u{e010}";
pub const RIGHT: &str = "\u{e014}";

const CHROMIUM_FLAGS: [&str; 7] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];

/// Firefox's driver gives no log, so the page is made to keep one.
const KEEP_ERRORS: &str = "(window.errors = []) && ['error', 'unhandledrejection', \
    'securitypolicyviolation'].forEach(kind => addEventListener(kind, it => errors.push(it.message ?? kind)))";

pub struct Browser {
    driver: Child,
    is_firefox: bool,
    agent: Agent,
    /// That of the session, once there is one.
    address: String,
}

impl Browser {
    pub fn start() -> Self {
        let is_firefox = match env::var("ONECYCLE_BROWSER").as_deref() {
            Ok("firefox") => true,
            Ok("chromium") | Err(_) => false,
            Ok(other) => panic!("ONECYCLE_BROWSER is chromium or firefox, and not {other}"),
        };
        let (program, flags, greeting) = match is_firefox {
            true => {
                ("geckodriver", &["--port=0", "--websocket-port=0"][..], "Listening on 127.0.0.1:")
            }
            false => ("chromedriver", &["--port=0"][..], "started successfully on port "),
        };
        let driver = Command::new(program).args(flags).stdout(Stdio::piped()).spawn();
        let mut driver = driver.unwrap_or_else(|_| panic!("this test needs {program} on the PATH"));
        let mut output = BufReader::new(driver.stdout.take().unwrap());
        let port = (&mut output).lines().find_map(|line| {
            let (_, port) = line.as_ref().unwrap().split_once(greeting)?;
            Some(port.trim_end_matches('.').to_owned())
        });
        // A full pipe would stop the driver.
        thread::spawn(move || io::copy(&mut output, &mut io::sink()));
        let address = format!("http://127.0.0.1:{}/session", port.expect("the driver has a port"));
        let agent = Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        let mut browser = Self { driver, is_firefox, agent, address };
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": browser.wishes()}}));
        browser.address += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser.post("/window/rect", json!({"width": 1300, "height": 1000}));
        browser
    }

    fn wishes(&self) -> Value {
        if self.is_firefox {
            return json!({"moz:firefoxOptions": {"args": ["-headless"]}});
        }
        // Chromium does not start as root with its sandbox on.
        let is_root = Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n");
        let flags: Vec<_> =
            CHROMIUM_FLAGS.into_iter().chain(is_root.then_some("--no-sandbox")).collect();
        json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}})
    }

    /// Shows the file `page` under `folder` as a laptop would. It is shown in a frame, since
    /// Firefox's window cannot be made as narrow as a phone.
    pub fn open(&self, folder: &Path, page: &str) {
        let parts =
            page.split('/').map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC).to_string());
        let source = parts.collect::<Vec<_>>().join("/");
        let frame = folder.join("frame.html");
        let markup =
            format!("<!doctype html><iframe width=1200 height=720 src='{source}'></iframe>");
        fs::write(&frame, markup).unwrap();
        self.post("/url", json!({"url": format!("file://{}", frame.display())}));
        self.emulate(1200, "light");
        let has_run = self.evaluate("document.body.classList.contains('live')");
        assert_eq!(has_run, true, "the script of {page} did not run to its end");
        self.evaluate(KEEP_ERRORS);
    }

    /// Shows the page `width` pixels wide, in the "light" or "dark" `scheme`.
    pub fn emulate(&self, width: u32, scheme: &str) {
        self.post("/frame", json!({"id": null}));
        self.each("iframe", &format!("element.style = 'width:{width}px;color-scheme:{scheme}'"));
        self.settle();
        self.post("/frame", json!({"id": 0}));
        self.settle();
    }

    /// Waits until the page has been laid out and drawn again.
    fn settle(&self) {
        self.evaluate(
            "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))",
        );
    }

    /// The value of a JavaScript expression, after any promise has settled.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The value of `expression` for each `element` that `selector` finds.
    #[track_caller]
    pub fn each(&self, selector: &str, expression: &str) -> Vec<Value> {
        let elements = format!("[...document.querySelectorAll({})]", json!(selector));
        let values =
            self.evaluate(&format!("Promise.all({elements}.map(element => {expression}))"));
        serde_json::from_value(values).unwrap()
    }

    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        serde_json::from_value(self.each(selector, "element.textContent").into()).unwrap()
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        // The driver would click on what lies under the page's sticky bar.
        let element = format!("document.querySelector({})", json!(selector));
        self.evaluate(&format!("{element}.scrollIntoView({{block: 'center'}})"));
        self.post(&format!("{}/click", self.element(selector)), json!({}));
    }

    #[track_caller]
    pub fn press(&self, selector: &str, keys: &str) {
        self.post(&format!("{}/value", self.element(selector)), json!({"text": keys}));
    }

    /// The page's errors since it was opened. Chromium adds all that its console has logged.
    pub fn errors(&self) -> Vec<Value> {
        let logged = (!self.is_firefox).then(|| self.post("/se/log", json!({"type": "browser"})));
        let lists = [self.evaluate("errors")].into_iter().chain(logged);
        lists.flat_map(|list| serde_json::from_value::<Vec<Value>>(list).unwrap()).collect()
    }

    #[track_caller]
    fn element(&self, selector: &str) -> String {
        let found = self.post("/element", json!({"using": "css selector", "value": selector}));
        format!("/element/{}", found[ELEMENT].as_str().unwrap())
    }

    #[track_caller]
    fn post(&self, command: &str, body: Value) -> Value {
        let request = self.agent.post(format!("{}{command}", self.address));
        let mut response = request.content_type("application/json").send(body.to_string()).unwrap();
        let text = response.body_mut().read_to_string().unwrap();
        assert!(response.status().is_success(), "{command} {body}: {text}");
        serde_json::from_str::<Value>(&text).unwrap()["value"].take()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.agent.delete(&self.address).call();
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
