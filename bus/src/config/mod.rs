//! The checks of a config that need librdkafka or the network.

use std::io;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use dropgate_config::{Config, ConfigErrors, Overrides, Scope};

use crate::BusError;
use crate::kafka::Librdkafka;

/// Reads the config, and has librdkafka check its `[kafka]` table.
pub fn load_config(overrides: &Overrides, scope: Scope) -> Result<Config, ConfigErrors> {
    Config::load(overrides, scope, &Librdkafka)
}

/// Fails at once if every broker's port is closed. A Kafka client would wait for its whole timeout.
pub fn require_listening(config: &Config) -> Result<(), BusError> {
    let is_closed = |address: SocketAddr| {
        TcpStream::connect_timeout(&address, Duration::from_millis(200))
            .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    };
    let is_away = |broker: &str| broker.trim().to_socket_addrs().is_ok_and(|mut all| all.all(is_closed));
    if config.brokers().split(',').all(is_away) {
        return Err(BusError::failed(format!("reach Kafka at {}", config.brokers()), "nothing listens there"));
    }
    Ok(())
}

#[cfg(test)]
mod tests;
