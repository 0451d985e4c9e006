//! What takes the place of RDMA in a build without libfabric.

use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Result, bail};
use sealstone_protocol::Span;

pub(crate) fn check() -> Result<()> {
    bail!("this build has no RDMA; install libfabric, and build with --features rdma")
}

pub(crate) enum Link {}

impl Link {
    pub(crate) fn accept(_: &TcpStream, _: Duration) -> Result<Self> {
        check().map(|()| unreachable!("it fails"))
    }

    pub(crate) fn connect(stream: &TcpStream, _: &[u8], patience: Duration) -> Result<Self> {
        Self::accept(stream, patience)
    }

    pub(crate) fn outgoing(&mut self) -> &mut [u8] {
        match *self {}
    }

    pub(crate) fn send(&mut self, _: usize) -> Result<()> {
        match *self {}
    }

    pub(crate) fn receive(&mut self, _: &TcpStream, _: Duration) -> Result<Span> {
        match *self {}
    }

    pub(crate) fn copy(&self, _: Span) -> Vec<u8> {
        match *self {}
    }
}
