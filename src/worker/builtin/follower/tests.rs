use std::fs;
use std::io::Write;

use arrow_array::cast::AsArray;
use tempfile::TempDir;

use super::departed::GRACE;
use super::*;
use crate::worker::api::Host;
use crate::worker::builtin::file_monitor::Folder;
use crate::worker::store::{OffsetStore, Store};

/// A worker with no limits and no secrets.
impl Host for OffsetStore {
    fn offset(&self, connector: &str, partition: &Fields) -> Option<Fields> {
        self.get(connector, partition)
    }

    fn check_path(&self, _: &Path) -> Result<(), String> {
        Ok(())
    }

    fn mask(&self, text: &str) -> String {
        text.into()
    }
}

struct Bench {
    dir: TempDir,
    offsets: Arc<OffsetStore>,
    task: Option<Following<Folder>>,
    now: Instant,
}

impl Bench {
    fn new() -> Self {
        let offsets = OffsetStore::in_topic(Store::in_memory()).into();
        Self { dir: TempDir::new().unwrap(), offsets, task: None, now: Instant::now() }
    }

    fn name(&self) -> String {
        self.dir.path().display().to_string()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        File::options()
            .create(true)
            .append(true)
            .open(self.path(name))
            .unwrap()
            .write_all(bytes.as_ref())
            .unwrap();
    }

    /// Reads all that there is, and stores the offsets.
    async fn lines(&mut self) -> Vec<String> {
        let config = Config::new()
            .with("monitor.dir", self.dir.path().display())
            .with("topic", "t")
            .with("batch.size", 3)
            .with("poll.interval.ms", 1);
        let context = Context {
            connector: self.name(),
            task: Some(0),
            host: self.offsets.clone(),
            keeps_bytes: false,
        };
        let name = self.name();
        let task = self.task.get_or_insert_with(|| {
            Following::new(Folder::new(&config).unwrap(), &config, context).unwrap()
        });
        let (mut lines, poll) = (Vec::new(), || lock(&task.follower).poll(self.now).unwrap());
        while let Some(SourceBatch { rows, offsets }) = poll() {
            lines.extend(
                rows.unwrap().1["value"].as_string::<i32>().iter().flatten().map(String::from),
            );
            self.offsets.put(&name, &offsets).await.unwrap();
        }
        lines.sort();
        lines
    }
}

#[tokio::test]
async fn it_resumes_at_the_exact_byte_and_holds_back_an_unfinished_line() {
    let (mut bench, long) = (Bench::new(), "x".repeat(1 << 20));
    bench.append("a", b"\xef\xbb");
    assert_eq!(bench.lines().await, [""; 0]);
    bench.append("a", [&b"\xbf"[..], "é🦀\r\nhalf".as_bytes()].concat());
    bench.append("b", b"\xff\xfeu\0\n\0v\0");
    assert_eq!(bench.lines().await, ["u", "é🦀"]);
    assert_eq!(bench.offsets.all_of(&bench.name())[0].1.integer("position"), Some(11));
    bench.task = None;
    bench.append("a", format!(" done\n{long}\n1\n2\n3\n4\r"));
    bench.append("b", b"\n\0");
    assert_eq!(bench.lines().await, ["1", "2", "3", "half done", "v", &long]);
    bench.task = None;
    bench.append("a", "\n");
    assert_eq!(bench.lines().await, ["4"]);
}

#[tokio::test]
async fn a_file_that_is_truncated_or_replaced_is_read_from_its_start() {
    for restarts in [false, true] {
        let mut bench = Bench::new();
        for text in ["one\ntwo\n", "1\n", "a longer one\n"] {
            fs::write(bench.path("a"), text).unwrap();
            assert_eq!(bench.lines().await, Vec::from_iter(text.lines()));
            bench.task.take_if(|_| restarts);
        }
    }
}

#[tokio::test]
async fn rotation_and_deletion_lose_no_line_and_repeat_none() {
    let (mut bench, elsewhere) = (Bench::new(), TempDir::new().unwrap());
    bench.append("log", "same\n");
    assert_eq!(bench.lines().await, ["same"]);
    bench.append("log", "before\n");
    fs::rename(bench.path("log"), bench.path("log.1")).unwrap();
    bench.append("log", "same\n");
    assert_eq!(bench.lines().await, ["before", "same"]);
    bench.task = None;
    assert_eq!(bench.lines().await, [""; 0]);

    bench.append("log", "moved\nopen");
    bench.append("log.1", "deleted\n");
    fs::rename(bench.path("log"), elsewhere.path().join("log")).unwrap();
    fs::remove_file(bench.path("log.1")).unwrap();
    assert_eq!(bench.lines().await, ["deleted", "moved"]);
    // The next task takes them over, and each new line prolongs that.
    bench.task = None;
    bench.now += GRACE / 2;
    File::options()
        .append(true)
        .open(elsewhere.path().join("log"))
        .unwrap()
        .write_all(b" late\nopen")
        .unwrap();
    assert_eq!(bench.lines().await, ["open late"]);
    bench.now += GRACE / 2;
    assert_eq!(bench.lines().await, [""; 0]);
    bench.now += GRACE;
    assert_eq!(
        (bench.lines().await, bench.offsets.all_of(&bench.name())),
        (vec!["open".into()], vec![])
    );
}

#[tokio::test]
async fn a_longer_copy_and_a_link_repeat_nothing_and_an_endless_line_holds_up_no_other_file() {
    let (mut bench, elsewhere) = (Bench::new(), TempDir::new().unwrap());
    File::create(bench.path("hole")).unwrap().set_len(65 << 20).unwrap();
    std::os::unix::fs::symlink("log", bench.path("current")).unwrap();
    for (text, expected) in [
        ("1\n2\n", &["1", "2"][..]),
        ("1\n2\n3\n", &["3"]),
        ("1\n4\n3\n5\n", &["1", "3", "4", "5"]),
    ] {
        fs::write(elsewhere.path().join("copy"), text).unwrap();
        fs::rename(elsewhere.path().join("copy"), bench.path("log")).unwrap();
        assert_eq!(bench.lines().await, expected);
    }
}
