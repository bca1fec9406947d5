//! What the benchmarks read: a user's trace, and the machine's topology.

#[allow(dead_code, reason = "the rest needs a machine with many cores")]
#[path = "../benches/harness/placement.rs"]
mod placement;
#[path = "../benches/question/trace.rs"]
mod trace;

use std::fs;
use std::time::Duration;

use placement::Topology;
use trace::Event;

const CLEAN: &str = "1000,ann,100\n1000.5,,7\n1002,bob,-1\n";

#[test]
fn a_trace_gives_times_keys_and_sizes() {
    let event = |micros, key: Option<&str>, size| Event {
        at: Duration::from_micros(micros),
        key: key.map(Vec::from),
        size,
    };
    let expected = [
        event(0, Some("ann"), Some(100)),
        event(500, None, Some(7)),
        event(2000, Some("bob"), None),
    ];
    assert_eq!(trace::read(CLEAN.as_bytes()).unwrap(), expected);
}

#[test]
fn a_trace_reads_the_same_however_it_was_saved() {
    for saved in [
        format!("\u{feff}{CLEAN}"),
        format!("\u{feff}time,key,size\r\n{}", CLEAN.replace('\n', "\r\n")),
        format!("\n\n{}\n  \n,,\n", CLEAN.replace('\n', "\n\n")),
        CLEAN.trim_end().into(),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace('\n', ",\n"),
        "\"1000\",\"ann\", 100\n1000.5,\"\",7\n1002 ,bob,-1\n".into(),
        "Size,note,Key,Timestamp\n-1,,bob,1002\n100,\"a,b\",ann,1000\n7,,,1000.5\n".into(),
    ] {
        assert_eq!(
            trace::read(saved.as_bytes()),
            trace::read(CLEAN.as_bytes()),
            "{saved:?}"
        );
    }
}

#[test]
fn a_bad_trace_is_refused_with_its_line_and_the_cause() {
    for (saved, cause) in [
        ("", "no records"),
        ("time,key,size\n", "no records"),
        ("\u{ff}\0t\0", "UTF-16"),
        ("when,key,size\n", "line 1: \"when\" is not a time"),
        ("time,key\n1,a\n", "no column \"size\""),
        ("1,a,5\r\n\r\n2,a\r\n", "line 3: it has 2 fields"),
        ("1,a,5\n2,a,3,5\n", "line 2: it has 4 fields"),
        ("time;key;size\n1,5;a;5\n", "line 2: the time \"1,5\""),
        ("1,a,5\nNaN,a,5\n", "the time \"NaN\""),
        ("1,a,5\n1e300,a,5\n", "too far apart"),
        ("1,a,5 kB\n", "the size \"5 kB\""),
        ("1,a,1000000\n", "more than 1000000 bytes"),
    ] {
        let error = trace::read(saved.as_bytes()).unwrap_err();
        assert!(error.contains(cause), "{saved:?}: {error}");
    }
}

#[test]
fn a_trace_that_is_too_long_is_refused_and_not_cut() {
    let error = trace::read("1,,1\n".repeat(1_000_001).as_bytes()).unwrap_err();
    assert!(error.contains("more than 1000000 records"), "{error}");
}

/// Three groups of four cores. CPUs 12 to 23 are their second hardware threads.
fn server(allowed: &[usize]) -> Option<Topology> {
    let folder = tempfile::tempdir().unwrap();
    for cpu in 0..24 {
        let (core, first) = (cpu % 12, cpu % 12 / 4 * 4);
        let siblings = format!("{core},{}\n", core + 12);
        let group = format!("{first}-{},{}-{}\n", first + 3, first + 12, first + 15);
        for (file, text) in [
            ("topology/thread_siblings_list", &siblings),
            ("cache/index0/shared_cpu_list", &siblings),
            ("cache/index1/shared_cpu_list", &group),
        ] {
            let path = folder.path().join(format!("cpu{cpu}/{file}"));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }
    Topology::read(folder.path(), allowed)
}

#[test]
fn threads_are_placed_in_one_group_and_across_all_with_a_core_each() {
    let whole = server(&Vec::from_iter(0..24)).unwrap();
    assert_eq!(whole.placements(1), [[0, 1], [0, 4]]);
    assert_eq!(whole.placements(4), [[0, 1, 2, 3], [0, 4, 8, 1]]);
    assert_eq!(whole.placements(5), [[0, 4, 8, 1, 5]]);
    assert_eq!(whole.placements(99)[0].len(), 12);
    assert_eq!(
        server(&[3, 9, 20]).unwrap().placements(2),
        [[9, 20], [9, 3]]
    );
    assert!(server(&[0, 1, 12]).unwrap().placements(2).is_empty());
    assert!(server(&[0, 24]).is_none());
}

#[cfg(target_os = "linux")]
#[test]
fn a_placement_holds_for_new_threads_and_then_ends() {
    use placement::system::allowed;

    let all = allowed();
    let inside = placement::confined(&all[..1], None, || std::thread::spawn(allowed).join());
    assert_eq!(inside.unwrap(), all[..1]);
    assert_eq!(allowed(), all);
}
