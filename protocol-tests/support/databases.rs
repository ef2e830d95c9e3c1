//! PostgreSQL, MySQL and OpenSearch, and their own clients.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::*;

pub const DATABASE_PASSWORD: &str = "test-secret";
pub const JDBC_SOURCE: &str = "io.confluent.connect.jdbc.JdbcSourceConnector";
pub const JDBC_SINK: &str = "io.confluent.connect.jdbc.JdbcSinkConnector";

/// Servers of one test's own, which end with it. A URL is empty if its server was not asked for.
pub struct Databases {
    dir: TempDir,
    pub postgres: Database,
    pub mysql: Database,
    pub opensearch: String,
    pub ca: String,
}

pub struct Database {
    dir: PathBuf,
    pub name: &'static str,
    pub url: String,
}

/// A connection of the database's own client, which can keep a transaction open.
pub struct Session(Running);

impl Databases {
    pub fn start(options: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        Command::new(script("databases")).arg("start").arg(dir.path()).args(options).succeeds();
        let lines = fs::read_to_string(dir.path().join("env")).unwrap();
        let variable = |name: &str| {
            let value = lines.lines().find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
            value.unwrap_or_default().to_owned()
        };
        let [postgres, mysql] = [("postgres", "POSTGRES_URL"), ("mysql", "MYSQL_URL")]
            .map(|(name, url)| Database { dir: dir.path().into(), name, url: variable(url) });
        Self {
            postgres,
            mysql,
            opensearch: variable("OPENSEARCH_URL"),
            ca: variable("DATABASE_CA"),
            dir,
        }
    }

    pub fn both(&self) -> [&Database; 2] {
        [&self.postgres, &self.mysql]
    }

    /// Kills PostgreSQL and MySQL, and starts them again.
    pub fn restart(&self) {
        // MySQL's lock must not keep it from starting if the id in it is still some process's.
        fs::write(self.dir.path().join("mysql.sock.lock"), format!("{}\n", std::process::id()))
            .unwrap();
        Command::new(script("databases")).arg("restart").arg(self.dir.path()).succeeds();
    }
}

impl Drop for Databases {
    fn drop(&mut self) {
        _ = Command::new(script("databases")).arg("stop").arg(self.dir.path()).status();
    }
}

impl Database {
    pub fn choose<T>(&self, postgres: T, mysql: T) -> T {
        if self.name == "postgres" { postgres } else { mysql }
    }

    pub fn port(&self) -> &str {
        self.url.split([':', '/']).nth(5).unwrap()
    }

    /// Its own client, with these statements. Both databases take names in double quotes.
    pub fn client(&self, sql: &str) -> Command {
        let mut command = Command::new(script("databases"));
        let setup = self.choose(
            "SET TIME ZONE 'UTC'",
            "SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES', time_zone = '+00:00'",
        );
        command.arg("client").arg(&self.dir).arg(self.name).stdin(stdin(format!("{setup}; {sql}")));
        command
    }

    /// Gives the rows of the statements, with `|` between their columns.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.client(sql).succeeds().replace('\t', "|")
    }

    pub fn session(&self) -> Session {
        Session(self.client("").stdin(Stdio::piped()).stdout(Stdio::piped()).start())
    }

    /// The definition of a primary key that the database numbers.
    pub fn serial(&self) -> &str {
        self.choose("serial PRIMARY KEY", "int AUTO_INCREMENT PRIMARY KEY")
    }

    /// The definition of a column with the time of the insert.
    pub fn now(&self) -> &str {
        self.choose("timestamptz NOT NULL DEFAULT now()", "timestamp(6) NOT NULL DEFAULT now(6)")
    }

    /// An input or an output of a stream file.
    pub fn block(&self, more: Value) -> Value {
        merged(json!({"type": "database", "connection_url": self.url}), more)
    }

    /// A connector's config, with its URL and its login as Confluent's users write them.
    pub fn connector(&self, class: &str, more: Value) -> Value {
        let [scheme, database] = self.choose(["postgresql", "postgres"], ["mysql", "test"]);
        let config = json!({
            "connector.class": class, "connection.url": format!("jdbc:{scheme}://127.0.0.1:{}/{database}", self.port()),
            "connection.user": "test", "connection.password": DATABASE_PASSWORD,
        });
        merged(config, more)
    }
}

impl Session {
    /// Returns once the statements have run.
    pub fn run(&mut self, sql: &str) {
        let (client, mut line) = (&mut self.0.0, String::new());
        writeln!(client.stdin.as_mut().unwrap(), "{sql}; SELECT 'done';").unwrap();
        BufReader::new(client.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "done\n");
    }
}
