//! Who may read.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};

use axum::http::header::{AUTHORIZATION, HOST};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use npmtail_model::names::digest;
use subtle::ConstantTimeEq;

use crate::error::ApiError;

/// A bare port means loopback.
pub fn parse_listen(text: &str) -> Result<SocketAddr, String> {
    let on_loopback = text.trim().parse().ok().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|| text.trim().to_socket_addrs().ok()?.next())
        .ok_or_else(|| "write a port, such as 8080, or an address and a port, such as 0.0.0.0:8080".into())
}

#[derive(Clone)]
pub struct Access {
    /// Each token is kept as a digest, so that a comparison gives away neither the token nor its length.
    tokens: Vec<[u8; 32]>,
    public: bool,
}

impl Access {
    /// `tokens` has spaces between them.
    pub fn new(address: SocketAddr, tokens: Option<&str>, public: bool) -> Result<Self, String> {
        let given = tokens.unwrap_or_default();
        let tokens = Vec::from_iter(given.split_ascii_whitespace());
        let is_sendable = |token: &&str| token.bytes().all(|byte| byte.is_ascii_graphic());
        if (tokens.is_empty() && !given.is_empty()) || !tokens.iter().all(is_sendable) {
            return Err("NPMTAIL_TOKEN must hold tokens in ASCII, with spaces between them; make one with: \
                        openssl rand -hex 32"
                .into());
        }
        if tokens.is_empty() && !public && !address.ip().to_canonical().is_loopback() {
            return Err(format!(
                "other machines can reach {address}. Set NPMTAIL_TOKEN (make one with: openssl rand -hex 32), \
                 or add --public to let anyone read, or give --listen a bare port for this machine alone"
            ));
        }
        Ok(Self { tokens: tokens.iter().map(|token| digest(&[token])).collect(), public })
    }

    /// Whether to serve only what the module `public` lists.
    pub fn is_public(&self) -> bool {
        self.public
    }

    pub(crate) fn has_tokens(&self) -> bool {
        !self.tokens.is_empty()
    }

    /// A browser never sends the token by itself, so another site reads only what it has the token for, or what
    /// anyone may. A server that trusts the machine must keep out the sites that are open on that machine.
    pub(crate) fn allows_other_origins(&self) -> bool {
        self.has_tokens() || self.public
    }

    pub fn audience(&self) -> &'static str {
        match (self.has_tokens(), self.public) {
            (true, false) => "to those with a token",
            (true, true) => "to those with a token, and only what is public",
            (false, true) => "to anyone, and only what is public",
            (false, false) => "to this machine",
        }
    }

    fn accepts(&self, token: &str) -> bool {
        let given = digest(&[token]);
        self.tokens.iter().any(|token| given.ct_eq(token).into())
    }

    pub(crate) fn check(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        match self.has_tokens() {
            true if !bearer(headers).is_some_and(|token| self.accepts(token)) => {
                let message = "send the server's NPMTAIL_TOKEN as Authorization: Bearer TOKEN";
                Err(ApiError::new(StatusCode::UNAUTHORIZED, message))
            }
            false if !self.public && !is_for_this_machine(headers) => {
                let message = "without NPMTAIL_TOKEN or --public, this server answers only to localhost and \
                               to IP addresses";
                Err(ApiError::new(StatusCode::FORBIDDEN, message))
            }
            _ => Ok(()),
        }
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Any site can point its own name at loopback, and a visitor's browser would then let it read.
fn is_for_this_machine(headers: &HeaderMap) -> bool {
    headers.get(HOST).is_none_or(|host| {
        Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
            let name = authority.host().trim_matches(['[', ']']);
            name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok()
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(address: &str, token: Option<&str>, public: bool) -> Result<Access, String> {
        Access::new(parse_listen(address).unwrap(), token, public)
    }

    #[test]
    fn a_bare_port_is_on_loopback() {
        assert_eq!(parse_listen("8080").unwrap().to_string(), "127.0.0.1:8080");
        assert!(parse_listen("80800").unwrap_err().contains("such as 8080"));
    }

    #[test]
    fn only_loopback_needs_neither_a_token_nor_the_flag() {
        for address in ["1", "127.0.0.2:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert!(access(address, None, false).is_ok(), "{address}");
        }
        for address in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"] {
            assert!(access(address, None, false).is_err() && access(address, Some(""), false).is_err());
            assert!(access(address, Some("t"), false).is_ok() && access(address, None, true).is_ok());
        }
    }

    #[test]
    fn a_token_that_no_header_can_carry_is_refused() {
        for token in [" ", "plain sécret"] {
            assert!(access("1", Some(token), false).is_err(), "{token:?}");
        }
    }

    #[test]
    fn a_token_is_needed_even_when_public_and_loses_its_line_ending() {
        let access = access("1", Some("secret\r\n"), true).unwrap();
        let sending = |value: &str| HeaderMap::from_iter([(AUTHORIZATION, value.parse().unwrap())]);
        assert!(access.check(&sending("bearer secret")).is_ok());
        assert!(access.check(&sending("Basic secret")).is_err() && access.check(&HeaderMap::new()).is_err());
    }
}
