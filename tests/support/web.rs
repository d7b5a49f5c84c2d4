//! The web view, as a program that has signed in sees it.

use regex::Regex;
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::{Fields, cli};

pub struct Web {
    /// It has no slash at its end.
    pub url: String,
    pub secret: String,
    client: Client,
}

pub struct Answer {
    pub status: u16,
    pub headers: reqwest::header::HeaderMap,
    pub text: String,
}

#[track_caller]
pub fn send(request: RequestBuilder) -> Answer {
    let response = request.send().unwrap();
    Answer { status: response.status().as_u16(), headers: response.headers().clone(), text: response.text().unwrap() }
}

impl Web {
    /// Turns it on, and signs in.
    #[track_caller]
    pub fn open() -> Self {
        let invitation = cli(&["web"]).json();
        let client = Client::builder().tls_certs_only([]).no_proxy().build().unwrap();
        let mut web =
            Self { url: invitation.text("url").trim_end_matches('/').to_owned(), secret: String::new(), client };
        let signed_in = web.sign_in(invitation.text("code"));
        assert_eq!(signed_in.status, 200, "{}", signed_in.text);
        web.secret = signed_in.text;
        web
    }

    pub fn sign_in(&self, code: &str) -> Answer {
        send(self.stranger(Method::POST, "/sign-in").body(code.to_owned()))
    }

    /// A request without the secret.
    pub fn stranger(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.stranger(Method::GET, path).bearer_auth(&self.secret)
    }

    #[track_caller]
    pub fn page(&self, path: &str) -> String {
        let answer = send(self.get(path));
        assert_eq!(answer.status, 200, "{path}: {}", answer.text);
        answer.text
    }

    /// What the button with this label would send, as the page is now.
    #[track_caller]
    pub fn button(&self, path: &str, label: &str) -> Value {
        let page = self.page(path);
        let button = Regex::new(&format!(r#"<button[^>]* value="([^"]*)"[^>]*>{label}</button>"#)).unwrap();
        let Some(found) = button.captures(&page) else { panic!("no button {label} in:\n{page}") };
        serde_json::from_str(&found[1].replace("&quot;", "\"")).unwrap()
    }

    pub fn press(&self, button: &Value) -> Answer {
        self.press_with(button, "")
    }

    pub fn press_with(&self, button: &Value, typed: &str) -> Answer {
        let press = json!({"act": button, "text": typed, "id": fastrand::u64(..).to_string()});
        let request = self.stranger(Method::POST, "/act").bearer_auth(&self.secret);
        send(request.header("content-type", "application/json").body(press.to_string()))
    }
}
