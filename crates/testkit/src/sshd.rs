//! A real `sshd` on loopback, with keys of its own making.

use std::ffi::OsStr;
use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use procfs::process::{Process, all_processes};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::await_exit;

const PROGRAM: &str = "/usr/sbin/sshd";
/// Every process of a login inherits it.
const MARK: &str = "FAR_SIDE";

/// One `sshd -i` for each connection, so that the port is ours from the start.
pub struct Sshd {
    folder: TempDir,
    address: SocketAddr,
    is_closing: Arc<AtomicBool>,
    listening: Option<JoinHandle<Vec<Child>>>,
}

impl Sshd {
    /// The name by which [`client_config`](Self::client_config) knows it.
    pub const HOST: &str = "far";

    /// A login gets this home and `PATH`.
    pub fn start(home: &Path, path: &OsStr) -> Self {
        assert!(Path::new(PROGRAM).exists(), "install openssh-server and openssh-client");
        if rustix::process::geteuid().is_root() {
            // Its empty chroot, which the system's service would have made.
            fs::create_dir_all("/run/sshd").unwrap();
        }
        let (folder, listener) =
            (TempDir::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let address = listener.local_addr().unwrap();
        configure(folder.path(), address, home, path);

        let (is_closing, config) =
            (Arc::<AtomicBool>::default(), folder.path().join("sshd_config"));
        let is_over = Arc::clone(&is_closing);
        let serve = move |socket: TcpStream| {
            let socket = OwnedFd::from(socket);
            let mut sshd = Command::new(PROGRAM);
            sshd.args(["-i", "-e", "-f"]).arg(&config).env_clear().stderr(Stdio::null());
            sshd.stdin(socket.try_clone().unwrap()).stdout(socket).spawn().unwrap()
        };
        let listening = std::thread::spawn(move || {
            let sockets = listener.incoming().flatten();
            sockets.take_while(|_| !is_over.load(Ordering::SeqCst)).map(serve).collect()
        });
        Self { folder, address, is_closing, listening: Some(listening) }
    }

    /// For `ssh -F`, which then reads nothing of the user's.
    pub fn client_config(&self) -> String {
        self.folder.path().join("ssh_config").display().to_string()
    }

    /// A harness's `launcher`.
    pub fn launcher(&self) -> Value {
        json!({ "ssh": Self::HOST, "args": ["-F", self.client_config()] })
    }

    /// Has the client forget the host's key.
    pub fn become_a_stranger(&self) {
        fs::write(self.folder.path().join("known_hosts"), "").unwrap();
    }

    /// The live processes of its logins, wherever they have gone in the tree.
    pub fn processes(&self) -> Vec<Process> {
        let is_marked = |process: &Process| {
            let mark = process.environ().ok().and_then(|mut it| it.remove(OsStr::new(MARK)));
            mark.is_some_and(|it| it == self.folder.path())
        };
        all_processes().unwrap().flatten().filter(is_marked).collect()
    }

    #[track_caller]
    pub fn await_no_process(&self) {
        while let Some(process) = self.processes().first() {
            await_exit(process.pid);
        }
    }
}

fn configure(folder: &Path, address: SocketAddr, home: &Path, path: &OsStr) {
    for key in ["host", "user"] {
        let mut keygen = Command::new("ssh-keygen");
        keygen.args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(folder.join(key));
        assert!(keygen.status().expect("install openssh-client").success());
    }
    let write = |name, text: String| fs::write(folder.join(name), text).unwrap();
    let host_key = fs::read_to_string(folder.join("host.pub")).unwrap();
    let (host, folder, home, path) = (Sshd::HOST, folder.display(), home.display(), path.display());
    write("known_hosts", format!("{host} {host_key}"));
    write(
        "sshd_config",
        format!(
            r#"HostKey "{folder}/host"
            AuthorizedKeysFile "{folder}/user.pub"
            AuthenticationMethods publickey
            StrictModes no
            PermitUserRC no
            SetEnv "HOME={home}" "PATH={path}" "{MARK}={folder}" LANG=C.UTF-8
            "#
        ),
    );
    write(
        "ssh_config",
        format!(
            r#"HostName {}
            Port {}
            HostKeyAlias {host}
            IdentityFile "{folder}/user"
            IdentitiesOnly yes
            IdentityAgent none
            UserKnownHostsFile "{folder}/known_hosts"
            GlobalKnownHostsFile none
            "#,
            address.ip(),
            address.port()
        ),
    );
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.is_closing.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
        for mut sshd in self.listening.take().and_then(|it| it.join().ok()).unwrap_or_default() {
            let _ = sshd.kill();
            let _ = sshd.wait();
        }
    }
}
