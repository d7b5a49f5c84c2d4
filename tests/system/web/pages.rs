//! The pages in real Chromium, used as a person uses them.

use crate::support::browser::{Browser, DESKTOP, PHONE};
use crate::support::jobs::until;
use crate::support::pictures::png;
use crate::support::tasks::Backlog;
use crate::support::*;

#[test]
fn the_queue_and_a_conversation_are_live_and_their_buttons_act() {
    offline(Form::Namespaces, || {
        let (agent, browser) = (Dialogue::begin(), Browser::launch());
        let tab = browser.signed_in();
        tab.await_text("No agent needs you.");

        agent.hold("git push origin main");
        tab.await_text("$ git push origin main");
        tab.until("document.getElementById('count').textContent === '1'");
        tab.click(".matter input");
        tab.write("Not before Friday");
        agent.yog.crash_server();
        agent.yog.ask("Agents.Flag", &[&agent.agent]);
        tab.await_text("flagged");
        // Enter beside the reason refuses, with what was typed before the page changed.
        tab.press("Enter");
        assert_contains(&agent.result(), "Not before Friday");

        agent.reply(call("ask", json!({"question": "Which *one*?", "choices": ["Left", "Right"]})));
        tab.click_on(".matter button", "Right");
        assert_contains(&agent.request().everything(), "Right");
        agent.hold("git push origin topic");
        tab.await_text("origin topic");
        tab.click_on(".matter button", "Allow");
        assert_contains(&agent.result(), "[job ");

        tab.click_on("#bar a", "Agents");
        tab.click("#main .rows .open");
        agent.repo.write("shot.png", png(40, 30, 7));
        agent.call("read_file", json!({"path": "shot.png"}));
        tab.until("document.querySelector('.picture img').naturalWidth === 40");
        agent.succeed("seq 100 | sed 's/^/line /'");
        let gate = Gate::default();
        agent.reply(say("It is **half** ").then(after(&gate)).then(say("done.")));
        assert_lacks(&tab.await_text("It is half"), "line 50");
        tab.click_on(".tool_result:last-of-type summary", "exited with 0");
        tab.await_text("line 50");

        tab.press("m");
        tab.write("Now the rest");
        tab.press("Ctrl+Enter");
        tab.await_text("not read yet");
        gate.open();
        assert_eq!(agent.request().prompt(), "Now the rest");
        assert_contains(&tab.await_text("It is half done."), "line 50");
        tab.click_on("#steer button", "Stop");
        agent.yog.await_agent(&agent.agent, json!({"stop_reason": "operator"}));

        let job = agent
            .yog
            .launch(&format!("echo first; {}; printf '\\033[31msecond\\n'; sleep 100", until("go")), json!({}));
        tab.open(&format!("/{job}"));
        tab.until("document.getElementById('output').textContent === 'first'");
        write(home().join("go"), "");
        tab.until("document.getElementById('output').textContent === 'first\\nsecond'");
        tab.click_on("button", "Kill");
        tab.await_text("exited");
        let terminal = agent.yog.launch("cat", json!({"tty": true}));
        tab.open(&format!("/{terminal}"));
        agent.yog.ask("Jobs.Send", &[&terminal, "on the screen"]);
        tab.await_text("on the screen");
        browser.assert_no_errors();
    });
}

#[test]
fn a_review_by_keyboard_sends_its_comments_as_one_message_and_delivers() {
    offline(Form::Namespaces, || {
        let shop = Backlog::scripted(|request| match (request.round(), request.prompt().contains("reviewed")) {
            (0, false) => {
                bash("printf 'def add(a, b):\\n    return a - b\\n' > sum.py; : > README; seq 2000 > long.txt")
            }
            (0, true) => bash("sed -i 's/a - b/a + b/' sum.py"),
            _ => say("Done."),
        });
        let (task, browser) = (shop.add("Add a sum"), Browser::launch());
        let agent = shop.start(&task);
        shop.await_review(&task);
        let tab = browser.signed_in();
        tab.press("j");
        await_true("Tab to reach the link", || {
            tab.press("Tab");
            tab.eval("document.activeElement.textContent") == "Review"
        });
        tab.press("Enter");
        assert_lacks(&tab.await_text("return a - b"), "1999");
        assert_eq!(tab.eval("document.querySelector('.added .t-keyword').textContent"), "def");

        // The first file's heading, its one line, the long file that is closed, and the last with its two lines.
        for (moves, comment) in [(2, "Keep this"), (4, "Add, do not subtract")] {
            (0..moves).for_each(|_| tab.press("j"));
            tab.press("Enter");
            tab.write(comment);
            tab.press("Escape");
        }
        tab.click_on(".file summary", "long.txt");
        tab.await_text("1999");
        tab.press("m");
        tab.write("Thanks.");
        tab.eval(
            "window.asked = confirm; window.confirm = () => { window.confirm = asked; return false }; history.back()",
        );
        tab.until("confirm === asked && location.pathname.endsWith('/review')");
        tab.press("Ctrl+Enter");
        let request = shop.yog.model.await_request("the review", |request| request.prompt().contains("reviewed"));
        let wanted = "I have reviewed your changes, and have 2 comments.\n\nREADME, the removed line 1\n> A project.\n\n\
            Keep this\n\nsum.py:2\n> return a - b\n\nAdd, do not subtract\n\nThanks.";
        assert_eq!(request.prompt(), wanted);

        shop.yog.finish(&agent);
        tab.open(&format!("/{agent}/review?turn=2"));
        assert_lacks(&tab.await_text("return a + b"), "long.txt");
        // No signal tells of this edit, so it is found as the tab is shown again.
        write(format!("{}/NOTES", shop.yog.get(&agent).text("directory")), "By hand\n");
        tab.eval("document.dispatchEvent(new Event('visibilitychange'))");
        tab.await_text("This has changed since it was shown");
        tab.click_on("#review button", "Close the task");
        tab.await_text("nothing was done");
        tab.click("#outdated a");
        tab.until("document.getElementById('outdated').hidden");
        tab.click_on("#review button", "Close the task");
        shop.await_closed(&task);
        tab.await_text("exited 0");
        assert_contains(&shop.repo.read("sum.py"), "a + b");
        browser.assert_no_errors();
    });
}

#[test]
fn no_text_acts_and_every_page_fits_both_widths_in_light_and_dark() {
    offline(Form::Namespaces, || {
        let marked = |place: &str| format!("<img src=http://127.0.0.1:8471/{place} onerror=\"window.ran=1\">");
        let said = format!(
            "{} <script>window.ran=1</script> ![chart](http://127.0.0.1:8471/image) [here](javascript:window.ran=1)\n\n\
             |a|b|\n|-:|:-|\n|{}|2|",
            marked("reply"),
            "wide".repeat(100)
        );
        let command = format!("echo '{0}' | tee '<b>.html'; echo {1}", marked("job"), "long".repeat(100));
        let shop = Backlog::scripted(move |request| if request.round() == 0 { bash(&command) } else { say(&said) });
        let (yog, browser) = (&shop.yog, Browser::launch());
        cli(&["price", PROVIDER, MODEL, "3", "15"]).ok();
        let task = shop.add_with(&marked("title"), json!({"body": marked("body")}));
        let agent = shop.start(&task);
        shop.await_review(&task);
        let job = yog.bus.call("Jobs.List", &[], json!({"agent": agent}))[0].text("handle").to_owned();
        yog.await_index();

        let tab = browser.signed_in();
        let own = ["", "/review", "/steps", "/steps/2"].map(|path| format!("/{agent}{path}"));
        let others = ["/", "/agents", "/board", "/jobs", "/verdicts", "/spending", "/report", "/search?q=onerror"];
        let mut backgrounds = std::collections::BTreeSet::new();
        for path in others.map(String::from).into_iter().chain(own).chain([format!("/{task}"), format!("/{job}")]) {
            tab.open(&path);
            tab.until("document.querySelector('main h1') !== null");
            tab.eval("for (const part of document.querySelectorAll('details')) part.open = true");
            tab.until("!document.body.innerText.includes('Loading…')");
            assert_eq!(tab.text().contains("<img src="), path != "/spending", "{path}");
            assert_eq!(
                tab.eval("[window.ran ?? 0, document.querySelectorAll('main :is(img, script, b)').length]"),
                json!([0, 0]),
                "{path}"
            );
            for (size, scheme) in [(PHONE, "dark"), (DESKTOP, "light")] {
                tab.resize(size, scheme);
                assert_eq!(tab.eval("document.documentElement.scrollWidth <= innerWidth"), true, "{path} at {size:?}");
                backgrounds.insert(tab.eval("getComputedStyle(document.body).backgroundColor").to_string());
            }
        }
        assert_eq!(backgrounds.len(), 2);
        tab.open("/spending");
        tab.until("document.querySelector('svg.columns rect').getBoundingClientRect().height > 100");
        let origin = tab.eval("location.origin");
        for sent in browser.events("Network.requestWillBeSent") {
            assert!(sent["request"].text("url").starts_with(origin.as_str().unwrap()), "{sent}");
        }
        browser.assert_no_errors();

        // Should a tag ever get through, the content policy still stops it.
        tab.eval(&format!("document.body.insertAdjacentHTML('beforeend', {})", Value::from(marked("forced"))));
        await_true("the policy to refuse both", || {
            tab.eval("window.ran").is_null() && browser.events("Log.entryAdded").len() >= 2
        });
    });
}

#[test]
fn a_new_tab_needs_no_code_and_only_a_browser_that_asks_stays_signed_in() {
    offline(Form::Namespaces, || {
        let _yog = Yog::installed();
        let invitation = cli(&["web"]).json();
        let (url, browser) = (invitation.text("url"), Browser::launch());
        let tab = browser.tab(url);
        tab.click("#code");
        tab.write("2222-2222-222A");
        tab.press("Enter");
        tab.await_text("that code is wrong");
        tab.open("/");
        tab.sign_in(&invitation.text("code").to_lowercase());
        browser.tab(&format!("{url}jobs")).await_text("No jobs.");
        browser.close();

        let browser = Browser::launch();
        let tab = browser.tab(url);
        tab.click("#remember");
        tab.sign_in(cli(&["web"]).json().text("code"));
        browser.close();

        let browser = Browser::launch();
        let tab = browser.tab(url);
        tab.await_text("No agent needs you.");
        cli(&["web", "--new-secret"]).ok();
        assert_lacks(&tab.await_text("type the code that it prints"), "No agent needs you.");
        assert_eq!(tab.eval("localStorage.length"), 0);
        browser.assert_no_errors();
    });
}
