//! Nacos's protocols. SDKs from 2.0 on speak [`grpc`]. Older ones, scripts and the console call
//! [`http`], and the 1.x SDKs get their pushes over [`udp`].

pub mod grpc;
pub mod http;
mod list_head;
mod no_config;
pub mod udp;
