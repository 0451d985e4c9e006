//! A server's process, and someone who sits between it and its clients.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::folder::Folder;

pub(crate) struct Server {
    child: Child,
    pub(crate) address: String,
}

impl Server {
    /// Its temporary files go to the folder `server`.
    pub(crate) fn start(folder: &Folder, arguments: &str) -> Self {
        Self::of(folder, folder.command(arguments))
    }

    pub(crate) fn of(folder: &Folder, mut command: Command) -> Self {
        command.env("TMPDIR", folder.path("server")).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut server, mut line) =
            (Self { child: command.spawn().unwrap(), address: String::new() }, String::new());
        BufReader::new(server.child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let Some(address) = line.trim().strip_prefix("listening on ") else {
            panic!("{}", server.stop())
        };
        server.address = address.into();
        server
    }

    /// `command`, with the flags that have it use this server.
    pub(crate) fn client(&self, command: &str) -> String {
        format!("{command} --connect {} --insecure-simulation", self.address)
    }

    /// The ticks of the clock for which it has used a processor.
    #[cfg(target_os = "linux")]
    fn busy_ticks(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        let fields = status.rsplit_once(')').unwrap().1.split_whitespace();
        fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    }

    /// Starts a client, and returns once its endless statement is keeping the server busy.
    #[cfg(target_os = "linux")]
    pub(crate) fn occupy(&self, folder: &Folder, command: &str) -> Child {
        let before = self.busy_ticks();
        let mut command = folder.command(&self.client(command));
        let mut client = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        while self.busy_ticks() < before + 30 {
            assert!(client.try_wait().unwrap().is_none(), "{:?}", client.wait_with_output());
            thread::sleep(std::time::Duration::from_millis(10));
        }
        client
    }

    /// Returns its notices.
    pub(crate) fn stop(mut self) -> String {
        _ = self.child.kill();
        std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub(crate) const UP: usize = 0;
pub(crate) const DOWN: usize = 1;

/// Takes the direction and a connection's frames that way so far, and returns those to send in place
/// of the last, or `None` to hang up.
pub(crate) type Meddle = fn(usize, &[Vec<u8>]) -> Option<Vec<Vec<u8>>>;

pub(crate) fn pass(_: usize, frames: &[Vec<u8>]) -> Option<Vec<Vec<u8>>> {
    Some(frames[frames.len() - 1..].into())
}

/// Returns its address, and all that it has seen in each direction.
pub(crate) fn proxy(server: &Server, meddle: Meddle) -> (String, Arc<Mutex<[Vec<u8>; 2]>>) {
    let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.address.clone());
    let (address, seen) =
        (listener.local_addr().unwrap().to_string(), Arc::<Mutex<[Vec<u8>; 2]>>::default());
    let record = seen.clone();
    thread::spawn(move || {
        for client in listener.incoming() {
            let ends = Arc::new([client.unwrap(), TcpStream::connect(&target).unwrap()]);
            for direction in [UP, DOWN] {
                let (ends, record, mut frames) = (ends.clone(), record.clone(), Vec::new());
                thread::spawn(move || {
                    let (mut from, mut to) = (&ends[direction], &ends[1 - direction]);
                    let mut forward = || {
                        let mut len = [0; 2];
                        from.read_exact(&mut len).ok()?;
                        let mut frame = vec![0; u16::from_be_bytes(len).into()];
                        from.read_exact(&mut frame).ok()?;
                        record.lock().unwrap()[direction].extend(&frame);
                        frames.push(frame);
                        let send = |frame: &Vec<u8>| {
                            to.write_all(
                                &[&(frame.len() as u16).to_be_bytes(), &frame[..]].concat(),
                            )
                            .ok()
                        };
                        meddle(direction, &frames)?.iter().try_for_each(send)
                    };
                    while forward().is_some() {}
                    _ = to.shutdown(Shutdown::Write);
                });
            }
        }
    });
    (address, seen)
}
