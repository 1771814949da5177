//! A process that a test runs beside the server.

use std::io::{BufRead, BufReader};
use std::process::{self, Command, Stdio};
use std::sync::mpsc;

use super::PATIENCE;

/// Killed when it is dropped.
pub(crate) struct Child {
    process: process::Child,
    lines: mpsc::Receiver<String>,
}

impl Child {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { process, lines }
    }

    /// The next line of its output that has `text`.
    pub(crate) fn line_with(&self, text: &str) -> String {
        std::iter::repeat_with(|| self.lines.recv_timeout(PATIENCE).unwrap())
            .find(|line| line.contains(text))
            .unwrap()
    }

    pub(crate) fn interrupt(mut self) -> process::ExitStatus {
        super::signal(self.process.id(), "INT");
        self.process.wait().unwrap()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
