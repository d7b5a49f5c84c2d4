//! The D-Bus interface as the running service describes it.

use regex::Regex;
use serde_json::json;

use super::Bus;
use super::bus::{NAME, PATH, busctl};

/// One line per member, sorted: `org.yog.Yog1.Agents method Stop(in s agent, in a{sv} options, out a{sv} )`.
pub fn members(xml: &str) -> Vec<String> {
    let xml = Regex::new(r"(?s)<!--.*?-->").unwrap().replace_all(xml, "");
    let tags = Regex::new(r"<(interface|method|signal|property|arg)\s([^>]*)>").unwrap();
    let attributes = Regex::new(r#"(\w+)="([^"]*)""#).unwrap();
    let (mut interface, mut members) = (String::new(), Vec::<(String, Vec<String>)>::new());
    for (_, [tag, rest]) in tags.captures_iter(&xml).map(|found| found.extract()) {
        let pairs: Vec<[&str; 2]> = attributes.captures_iter(rest).map(|found| found.extract().1).collect();
        let get = |name: &str| pairs.iter().find(|[key, _]| *key == name).map_or("", |[_, value]| value);
        match tag {
            "interface" => interface = get("name").to_owned(),
            "arg" => members.last_mut().unwrap().1.push([get("direction"), get("type"), get("name")].join(" ")),
            "property" => members
                .push((format!("{interface} {tag} {}", get("name")), vec![[get("access"), get("type")].join(" ")])),
            _ => members.push((format!("{interface} {tag} {}", get("name")), Vec::new())),
        }
    }
    members.retain(|(member, _)| !member.starts_with("org.freedesktop."));
    let mut lines: Vec<String> =
        members.iter().map(|(member, args)| format!("{member}({})", args.join(", "))).collect();
    lines.sort();
    lines
}

pub fn served() -> Vec<String> {
    members(&busctl(&["introspect", "--xml-interface", NAME, PATH]).ok())
}

pub struct Method {
    /// Such as `Agents.Get`.
    pub name: String,
    /// The names of the strings before its options.
    pub arguments: Vec<String>,
    /// Without `request_id`.
    pub options: Vec<String>,
    pub is_action: bool,
}

/// Every method. Its options are those that it lists as it refuses an unknown one.
pub fn methods(bus: &Bus) -> Vec<Method> {
    let [shape, argument, listed] =
        [r"^org\.yog\.Yog1\.(\w+) method (\w+)", r"\bin s (\w+)", r"`(\w+)`"].map(|text| Regex::new(text).unwrap());
    let all =
        |pattern: &Regex, text: &str| Vec::from_iter(pattern.captures_iter(text).map(|found| found[1].to_owned()));
    let method = |line: &String| {
        let (parts, arguments) = (shape.captures(line)?, all(&argument, line));
        let name = format!("{}.{}", &parts[1], &parts[2]);
        // A query knows no `request_id`, and meets it first.
        let unknown = json!({"request_id": format!("{:x}", fastrand::u64(..)), "unheard_of": 1});
        let mut options = all(&listed, &bus.refused("InvalidArgs", &name, &vec!["x"; arguments.len()], unknown));
        let is_action = options.remove(0) == "unheard_of";
        Some(Method { name, arguments, options, is_action })
    };
    served().iter().filter_map(method).collect()
}
