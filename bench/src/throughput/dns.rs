//! Asks for a service's addresses in DNS, over UDP.

use bytes::{Bytes, BytesMut};
use hickory_proto::op::{Edns, Header, Message, Query, ResponseCode};
use hickory_proto::rr::{Name, RecordType};
use hickory_proto::serialize::binary::BinDecodable;
use rollcall_model::ServiceKey;
use tokio::net::UdpSocket;

use super::query::Asker;
use crate::{Error, Fleet, Options, Target};

const ANSWER_BYTES_MAX: u16 = 1232;

pub(super) struct Resolver(UdpSocket);

impl Asker for Resolver {
    type Question = Vec<u8>;

    async fn open(target: &Target, options: &Options) -> Result<Self, Error> {
        let (socket, server) = target.datagram_socket().await?;
        socket.connect((server, options.dns_port)).await?;
        Ok(Self(socket))
    }

    fn question(service: &ServiceKey) -> Result<Vec<u8>, Error> {
        let name = Name::from_ascii(format!("{}.service.rollcall.", service.name()))?;
        let mut message = Message::query();
        message.queries.push(Query::query(name, RecordType::A));
        message.edns.insert(Edns::new()).set_max_payload(ANSWER_BYTES_MAX);
        Ok(message.to_vec()?)
    }

    async fn ask(&mut self, question: &Vec<u8>) -> Result<Bytes, Error> {
        let mut answer = BytesMut::with_capacity(ANSWER_BYTES_MAX.into());
        self.0.send(question).await?;
        self.0.recv_buf(&mut answer).await?;
        match Header::from_bytes(&answer).map(|header| header.metadata.response_code) {
            Ok(ResponseCode::NoError) => Ok(answer.freeze()),
            other => Err(Error::Unexpected(format!("{other:?}"))),
        }
    }

    fn check(answer: &Bytes, fleet: &Fleet, service: usize) -> Result<(), Error> {
        let message = Message::from_vec(answer).map_err(|_| Error::unexpected(answer))?;
        let indexes = (message.answers.iter())
            .map(|record| fleet.index_of(service, record.data.ip_addr()?))
            .map(|index| index.filter(|&index| index < fleet.instances));
        let distinct = indexes.collect::<Option<std::collections::BTreeSet<_>>>();
        match distinct.map(|distinct| distinct.len()) {
            Some(count) if count == fleet.instances => Ok(()),
            Some(1..) if message.metadata.truncation => Ok(()),
            _ => Err(fleet.wrong(service, "it has other addresses than were registered")),
        }
    }
}
