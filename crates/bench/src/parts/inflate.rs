//! The floor of the comparisons: fetch each reply on one connection, inflate it, and look at nothing.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::bufread::GzDecoder;

const PIECE_BYTES: usize = 64 << 10;

/// `names` holds one package a line.
pub fn run(address: &str, names: &Path) -> Result<()> {
    let address: SocketAddr = address.parse()?;
    ensure!(address.ip().is_loopback(), "{address} is not on loopback");
    let mut connection = BufReader::with_capacity(PIECE_BYTES, TcpStream::connect(address)?);
    for name in std::fs::read_to_string(names)?.lines() {
        let request = format!("GET /{name} HTTP/1.1\r\nHost: {address}\r\nAccept-Encoding: gzip\r\n\r\n");
        connection.get_mut().write_all(request.as_bytes())?;
        let mut length = None;
        for line in connection.by_ref().lines() {
            match line?.split_once(": ") {
                Some(("content-length", value)) => length = value.parse().ok(),
                None if length.is_some() => break,
                _ => {}
            }
        }
        let body = connection.by_ref().take(length.context("a reply has no length")?);
        io::copy(&mut BufReader::with_capacity(PIECE_BYTES, GzDecoder::new(body)), &mut io::sink())?;
    }
    Ok(())
}
