use std::collections::HashSet;
use std::path::Path;

use super::*;
use crate::model::lookup::{Hit, Matches};

fn handles() -> impl Iterator<Item = Handle> {
    let mut random = fastrand::Rng::with_seed(3);
    std::iter::repeat_with(move || Handle::draw(|| random.u64(..)))
}

/// Subject `n` is from the time `n`, and from the project `/p/n`.
fn index(texts: &[impl AsRef<str>]) -> Index {
    let update = |((n, text), handle): ((usize, &str), Handle)| Update {
        handle,
        subject: Some(Subject {
            project: Some(format!("/p/{n}").into()),
            updated: Usec(n as i64),
            ..Subject::default()
        }),
        texts: vec![Text { kind: HitKind::Transcript, part: None, source: 0, text: text.into(), is_prose: true }],
    };
    let mut index = Index::open(Path::new(":memory:")).unwrap();
    index.apply(&Vec::from_iter(texts.iter().map(AsRef::as_ref).enumerate().zip(handles()).map(update))).unwrap();
    index
}

fn request(text: &str, matches: Matches) -> Request<'_> {
    Request { text, matches, limit: 9, ..Request::default() }
}

/// The number of each hit's subject, with a `~` if it is partial.
fn shown(hits: &[Hit]) -> String {
    let one = |hit: &Hit| format!("{}{}", hit.updated_usec.0, if hit.partial.is_some() { "~" } else { "" });
    Vec::from_iter(hits.iter().map(one)).join(" ")
}

/// The ranking by meaning in which these subjects come in this order.
fn near(order: &[usize]) -> Vec<Near> {
    let mut vectors = Vectors::open(Path::new(":memory:")).unwrap();
    for (rank, n) in order.iter().enumerate() {
        vectors.update(handles().nth(*n).unwrap(), 0, &[0], |_| Ok(vec![vec![1.0, rank as f32 / 50.0]])).unwrap();
    }
    vectors.update(handles().nth(9999).unwrap(), 0, &[0], |_| Ok(vec![vec![0.1, -1.0]])).unwrap();
    let near = vectors.nearest(&[1.0, 0.0]).unwrap();
    assert_eq!(near.len(), order.len(), "what is not alike at all is left out");
    near
}

#[test]
fn identifiers_and_other_scripts_are_found() {
    let index =
        index(&["call Foo::parse_config(x) 修复数据库连接错误 데이터베이스를 Ошибка café", "config parse 库据"]);
    for query in
        ["parse_config", "foo::parse", "数据库", "错", "데이터베이스", "ошибка", "cafe", "\"call foo\"", "ошиб*"]
    {
        let hits = index.search(&request(query, Matches::Best), None).unwrap();
        assert!(matches!(&hits[..], [hit] if hit.excerpt.contains("数据库")), "{query}: {hits:?}");
    }
}

#[test]
fn a_missing_word_or_a_typo_gives_a_partial_match_after_the_whole_ones() {
    let index = index(&[
        "Expired tokens were still accepted by load_session, with error E0308.",
        "The token bucket refills too slowly.",
        "A bug in the expiry of the cache.",
        "Ошибка in the printer",
    ]);
    for (text, matches, wanted) in [
        ("token expiry bug", Matches::Whole, ""),
        ("token expiry bug", Matches::Best, "2~ 0~ 1~"),
        ("token bucket", Matches::Best, "1"),
        ("token bucket", Matches::All, "1 0~"),
        ("bukcet", Matches::Best, "1~"),
        ("refils", Matches::Best, "1"),
        ("Accepteed?", Matches::Best, "0~"),
        ("prnter", Matches::Best, "3~"),
        ("brinter", Matches::Best, "3~"),
        ("load_sesion", Matches::Best, "0~"),
        ("ошбика", Matches::Best, "3~"),
        ("E0309", Matches::Best, ""),
        ("the walrus of the north", Matches::Best, ""),
        ("walrus narwhal pelican printer", Matches::Best, ""),
        ("was it", Matches::Best, ""),
    ] {
        assert_eq!(shown(&index.search(&request(text, matches), None).unwrap()), wanted, "{text}");
    }
}

#[test]
fn every_ranking_keeps_to_the_scope() {
    type MakeScope = fn() -> Scope;
    let index = index(&["word"; 12]);
    let cases: [(MakeScope, &[i64]); 4] = [
        (|| Scope { top: Some("/p/1".into()), ..Scope::default() }, &[1]),
        (|| Scope { top: Some("/".into()), since: Some(Usec(10)), ..Scope::default() }, &[10, 11]),
        (|| Scope { until: Some(Usec(1)), except: handles().next(), ..Scope::default() }, &[1]),
        (|| Scope { only: handles().nth(4), ..Scope::default() }, &[4]),
    ];
    let all = near(&Vec::from_iter(0..12));
    for (scope, wanted) in cases {
        for (text, near) in [("word", None), ("wrod", None), ("term", Some(&all[..]))] {
            let hits = index.search(&Request { scope: scope(), ..request(text, Matches::Best) }, near).unwrap();
            let mut found = Vec::from_iter(hits.iter().map(|hit| hit.updated_usec.0));
            found.sort();
            assert_eq!(found, wanted, "{text}");
        }
    }
}

#[test]
fn what_both_rankings_have_comes_first_but_never_before_a_whole_match() {
    let index = index(&["red fox", "red", "a red and a lot more", "vixen"]);
    let hits = index.search(&request("red fox", Matches::Best), Some(&near(&[3, 2]))).unwrap();
    assert_eq!(shown(&hits), "0 2~ 3~ 1~");
    assert_eq!(hits[2].excerpt, "vixen");
}

#[test]
fn pages_list_every_match_once() {
    let text = |n: usize| format!("word {} {}", if n < 30 { "" } else { "more" }, "filler ".repeat(n % 7));
    let index = index(&Vec::from_iter((0..680).map(text)));
    let near = near(&[600, 5, 640, 100, 679, 12]);
    for (near, matches, wanted) in [(None, Matches::Whole, 650), (Some(&near[..]), Matches::All, 652)] {
        let mut handles: Vec<Handle> = Vec::new();
        let page = |after| index.search(&Request { after, limit: 70, ..request("word more", matches) }, near).unwrap();
        while let page @ [_, ..] = &page(handles.last().copied())[..] {
            handles.extend(page.iter().map(|hit| hit.handle));
        }
        assert_eq!((handles.len(), HashSet::<&Handle>::from_iter(&handles).len()), (wanted, wanted));
    }
}

#[test]
fn no_query_is_an_error() {
    let (index, mut random) = (index(&["a b"]), fastrand::Rng::with_seed(5));
    let pieces =
        ["\"", "*", "a", " ", "NEAR(", " OR ", "NOT", "text:", "^", "-", "'", "\\", "{", "\0", "語", "²", "\u{301}"];
    for _ in 0..500 {
        let query: String = (0..random.usize(1..9)).map(|_| random.choice(pieces).unwrap()).collect();
        assert!(index.search(&request(&query, Matches::All), None).is_ok(), "{query:?}");
    }
}
