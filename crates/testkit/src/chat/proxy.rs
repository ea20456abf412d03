//! A proxy that speaks HTTP and SOCKS5. It takes every name for this machine, so a client that reaches
//! a made-up name has gone through it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};

use url::Url;

const SOCKS: u8 = 5;

pub struct Proxy(pub SocketAddr);

impl Proxy {
    pub fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                std::thread::spawn(move || relay(&client));
            }
        });
        Self(address)
    }

    /// The same server, under a name that only this proxy knows.
    pub fn hide(url: &str) -> String {
        url.replace("127.0.0.1", "far.invalid")
    }
}

fn relay(mut client: &TcpStream) -> io::Result<()> {
    let mut from = BufReader::new(client);
    let mut request = String::new();
    let port = if from.fill_buf()?.first() == Some(&SOCKS) {
        socks_port(&mut from, client)?
    } else {
        // A server must take a request that names its whole address, so this is passed on as it is.
        from.read_line(&mut request)?;
        let target = request.split(' ').nth(1).and_then(|it| Url::parse(it).ok()?.port());
        target.ok_or(io::ErrorKind::InvalidData)?
    };
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    (&server).write_all(request.as_bytes())?;
    std::thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut from, &mut &server).and(server.shutdown(Shutdown::Both)));
        io::copy(&mut &server, &mut client).and(client.shutdown(Shutdown::Both))
    })
}

fn socks_port(from: &mut impl Read, mut client: &TcpStream) -> io::Result<u16> {
    let mut take = |count: u8| {
        let mut bytes = vec![0; count.into()];
        from.read_exact(&mut bytes).map(|()| bytes)
    };
    let methods = take(2)?[1];
    take(methods)?;
    client.write_all(&[SOCKS, 0])?;
    let is_name = take(4)?[3] == 3;
    let length = if is_name { take(1)?[0] } else { 4 };
    take(length)?;
    let port = take(2)?;
    client.write_all(&[SOCKS, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    Ok(u16::from_be_bytes([port[0], port[1]]))
}
