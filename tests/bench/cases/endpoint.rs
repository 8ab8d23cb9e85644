//! The HTTP endpoint, beside npm's mcp-proxy. Both front the same stdio server for one session.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use clarvis_tests::{installed, wait_until};
use serde_json::{Value, json};

use super::let_settings_age;
use crate::echo;
use crate::measure::{median, memory, race, timed};
use crate::report::{Figure, Goal, Report};

pub const CASES: &[(&str, super::Case)] = &[("endpoint", beside_mcp_proxy)];

const IN_FLIGHT: usize = 32;
const CALLS: usize = 125 * IN_FLIGHT;

/// A minimal HTTP/1.1 client with one request on each connection. A full one would take more of the
/// machine than the endpoint does.
struct Client {
    connections: Vec<BufReader<TcpStream>>,
    headers: String,
    sent: u64,
}

fn read_line(connection: &mut BufReader<TcpStream>) -> String {
    let mut line = String::new();
    assert!(connection.read_line(&mut line).unwrap() > 0, "it closed the connection");
    line.trim_end().to_ascii_lowercase()
}

impl Client {
    fn connect(address: &str, token: &str) -> Self {
        let connect = |_| {
            let connection = TcpStream::connect(address).unwrap();
            connection.set_nodelay(true).unwrap();
            BufReader::new(connection)
        };
        let headers = format!(
            "host: {address}\r\nauthorization: Bearer {token}\r\ncontent-type: application/json\r\n\
             accept: application/json, text/event-stream\r\nmcp-protocol-version: 2025-06-18\r\n"
        );
        let mut client =
            Self { connections: (0..IN_FLIGHT).map(connect).collect(), headers, sent: 0 };
        let info = json!({"name": "bench", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info});
        client.post(
            0,
            &json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello})
                .to_string(),
        );
        let (head, _) = client.response(0);
        if let Some(session) = head.iter().find(|line| line.starts_with("mcp-session-id")) {
            client.headers += &format!("{session}\r\n");
        }
        client.post(0, r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
        client.response(0);
        client
    }

    fn post(&mut self, connection: usize, body: &str) {
        let (headers, length) = (&self.headers, body.len());
        let request =
            format!("POST /mcp HTTP/1.1\r\n{headers}content-length: {length}\r\n\r\n{body}");
        self.connections[connection].get_mut().write_all(request.as_bytes()).unwrap();
    }

    /// The lines of the head in lower case, and the body.
    fn response(&mut self, connection: usize) -> (Vec<String>, String) {
        let connection = &mut self.connections[connection];
        let head: Vec<_> = std::iter::repeat_with(|| read_line(connection))
            .take_while(|line| !line.is_empty())
            .collect();
        assert!(head[0].starts_with("http/1.1 20"), "{head:?}");
        let mut body = String::new();
        if let Some(length) = head.iter().find_map(|line| line.strip_prefix("content-length: ")) {
            connection.take(length.parse().unwrap()).read_to_string(&mut body).unwrap();
            return (head, body);
        }
        loop {
            let length = u64::from_str_radix(&read_line(connection), 16).unwrap();
            connection.take(length).read_to_string(&mut body).unwrap();
            read_line(connection);
            if length == 0 {
                return (head, body);
            }
        }
    }

    /// Makes `calls` calls, `in_flight` at a time, and checks each reply.
    fn echo(&mut self, calls: usize, in_flight: usize) -> Duration {
        let first = self.sent + 1;
        timed(|| {
            for turn in 0..calls + in_flight {
                if let Some(earlier) = turn.checked_sub(in_flight) {
                    let (_, body) = self.response(turn % in_flight);
                    assert!(
                        body.contains(&format!("\"call {}\"", first + earlier as u64)),
                        "{body}"
                    );
                }
                if turn < calls {
                    self.sent += 1;
                    let id = self.sent;
                    let params = format!(r#"{{"name":"echo","arguments":{{"text":"call {id}"}}}}"#);
                    let call = format!(
                        r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#
                    );
                    self.post(turn % in_flight, &call);
                }
            }
        })
    }
}

fn beside_mcp_proxy(report: &mut Report) {
    let sandbox = installed::sandbox();
    sandbox.add_server("echo", echo::entry(json!({})));
    let created = sandbox.run(&["token", "create", "bench", "--json"]).success().json();
    let token = created["token"].as_str().unwrap();
    let mut command = sandbox.clarvis(&["mcp", "serve", "echo", "--http", "0", "--json"]).spawn();
    let listening: Value = serde_json::from_str(&command.read_line()).unwrap();
    let url = listening["url"].as_str().unwrap();
    let our_address = url.trim_start_matches("http://").trim_end_matches("/mcp");

    let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let proxy = sandbox
        .command(installed::path("npm-peers/node_modules/.bin/mcp-proxy"))
        .args(["--host", "127.0.0.1", "--port", &free.port().to_string(), "--server", "stream"])
        .args(["--", &echo::program(), echo::SWITCH])
        .spawn();
    wait_until("mcp-proxy's port", || TcpStream::connect(free).is_ok());
    let_settings_age();
    // The limit for any proxy: an HTTP server that answers by itself, with no token or session.
    let bare_address = echo::serve_http().to_string();
    let [mut ours, mut theirs, mut bare] =
        [our_address, &free.to_string(), &bare_address].map(|it| Client::connect(it, token));

    let burst = |client: &mut Client| client.echo(CALLS, IN_FLIGHT);
    let [a, b, limit] =
        race(5, [&mut || burst(&mut ours), &mut || burst(&mut theirs), &mut || burst(&mut bare)])
            .map(|time| Figure::Rate(CALLS as f64 / time.as_secs_f64()));
    let work = "HTTP endpoint, 32 calls in flight";
    report.compare(work, a, "mcp-proxy", b, Goal::Beat(20.0));
    report.compare(work, a, "an HTTP server that answers by itself", limit, Goal::None);
    let [a, b] = race(
        5,
        [&mut || median(201, || ours.echo(1, 1)), &mut || median(201, || theirs.echo(1, 1))],
    );
    report.compare("HTTP endpoint, one call in flight", a, "mcp-proxy", b, Goal::None);
    let [a, b] = [&[sandbox.daemon_pid(), command.pid()][..], &[proxy.pid()]]
        .map(|pids| Figure::Bytes(pids.iter().map(|pid| memory(*pid, "Rss")).sum()));
    let work = "HTTP endpoint, memory after that (RSS of the daemon and the command)";
    report.compare(work, a, "mcp-proxy", b, Goal::Beat(10.0));
}
