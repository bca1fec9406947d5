//! A real Kerberos KDC, MIT's, on loopback.

use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::{env, fs};

use crate::port::Port;
use crate::sandbox::Sandbox;
use crate::wait_until;

/// The realm of every [`Kdc`].
pub const REALM: &str = "BATCHWRIGHT.TEST";

const INSTALL: &str = "Kerberos tests need MIT's KDC and tools. `tests/run` installs them on Debian: \
    krb5-kdc, krb5-admin-server and krb5-user.";

/// A running KDC with a database of its own. Dropping it kills it and removes its files.
pub struct Kdc {
    process: Option<Child>,
    port: Port,
    /// The database takes one writer at a time.
    writer: Mutex<()>,
    sandbox: Sandbox,
}

impl Kdc {
    /// Starts one that knows no user yet.
    pub fn start() -> Self {
        let mut kdc = Self {
            process: None,
            port: Port::claim(),
            writer: Mutex::new(()),
            sandbox: Sandbox::new(&env::temp_dir()),
        };
        kdc.write_settings();
        kdc.run("kdb5_util", &["create", "-s", "-W", "-P", "master"]);
        let mut server = kdc.command("krb5kdc");
        let started = server.arg("-n").stderr(Stdio::null()).spawn();
        kdc.process = Some(started.unwrap_or_else(|error| panic!("krb5kdc: {error}. {INSTALL}")));
        wait_until("the KDC listens", || {
            TcpStream::connect(kdc.address()).is_ok()
        });
        kdc
    }

    /// `host:port`, as it stands in [`settings`](Self::settings).
    pub fn address(&self) -> String {
        self.port.address()
    }

    /// The `krb5.conf` for its clients, which asks DNS nothing.
    pub fn settings(&self) -> PathBuf {
        self.sandbox.dir().join("krb5.conf")
    }

    /// Adds a principal whose tickets last `seconds` and can be renewed, and returns its keytab.
    pub fn add_principal(&self, name: &str, seconds: u32) -> PathBuf {
        let keytab = self.sandbox.dir().join(name.replace('/', "-") + ".keytab");
        let life = format!("{seconds} seconds");
        self.run(
            "kadmin.local",
            &["addprinc", "-randkey", "-maxlife", &life, name],
        );
        self.run(
            "kadmin.local",
            &["ktadd", "-k", &keytab.to_string_lossy(), name],
        );
        keytab
    }

    /// How many ticket-granting tickets it has issued or renewed for a principal.
    pub fn tickets_issued(&self, name: &str) -> usize {
        let services = self.services_used_by(name);
        services
            .iter()
            .filter(|it| it.starts_with("krbtgt/"))
            .count()
    }

    /// The services for which it has issued tickets to a principal, in order and without the realm.
    pub fn services_used_by(&self, name: &str) -> Vec<String> {
        let log = fs::read_to_string(self.sandbox.dir().join("log")).expect("cannot read the log");
        let client = format!(" {name}@{REALM} for ");
        let issues = log.lines().filter(|line| line.contains("ISSUE"));
        let service = |line: &str| Some(line.split_once(&client)?.1.split_once('@')?.0.to_owned());
        issues.filter_map(service).collect()
    }

    /// Runs one of MIT's tools, such as `kinit`, which must succeed.
    #[track_caller]
    pub fn run(&self, tool: &str, arguments: &[&str]) {
        let _writer = self.writer.lock();
        let output = self.command(tool).args(arguments).output();
        let output = output.unwrap_or_else(|error| panic!("{tool}: {error}. {INSTALL}"));
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{tool} failed: {said}");
    }

    fn command(&self, tool: &str) -> Command {
        let mut path = env::var_os("PATH").unwrap_or_default();
        path.push(":/usr/sbin");
        let mut command = self.sandbox.command(tool);
        command
            .env("PATH", path)
            .env("KRB5_CONFIG", self.settings())
            .env("KRB5_KDC_PROFILE", self.sandbox.dir().join("kdc.conf"))
            .env("KRB5CCNAME", self.sandbox.dir().join("tools.cache"));
        command
    }

    fn write_settings(&self) {
        let (dir, address) = (self.sandbox.dir().display(), self.address());
        let clients = format!(
            "[libdefaults]\ndefault_realm = {REALM}\nudp_preference_limit = 1\nrdns = false\n\
             dns_lookup_kdc = false\ndns_lookup_realm = false\ndns_canonicalize_hostname = false\n\
             qualify_shortname = \"\"\n[realms]\n{REALM} = {{\nkdc = {address}\n}}\n"
        );
        // The UDP port is the claim on the TCP one, so the KDC gets that number at another address.
        let udp = format!("127.0.0.2:{}", self.port.number);
        let server = format!(
            "[kdcdefaults]\nkdc_listen = {udp}\nkdc_tcp_listen = {address}\n\
             [realms]\n{REALM} = {{\ndatabase_name = {dir}/database\nkey_stash_file = {dir}/stash\n\
             max_renewable_life = 1d\n}}\n[logging]\nkdc = FILE:{dir}/log\ndefault = FILE:{dir}/tools.log\n"
        );
        fs::write(self.settings(), clients)
            .and_then(|()| fs::write(self.sandbox.dir().join("kdc.conf"), server))
            .expect("cannot write the KDC's settings");
    }
}

impl Drop for Kdc {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
