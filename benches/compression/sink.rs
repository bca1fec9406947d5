//! A stand-in for a broker, which acknowledges every batch and keeps none.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::{
    ApiKey, ApiVersionsResponse, InitProducerIdResponse, MetadataResponse, ProduceResponse,
    TopicName,
};
use kafka_protocol::protocol::Encodable;

/// Its one topic, which has one partition.
pub const TOPIC: &str = "orders";

/// Versions from before tagged headers, so that a reply's header is only the correlation id.
const OFFER: [(ApiKey, i16); 3] = [
    (ApiKey::Produce, 8),
    (ApiKey::Metadata, 8),
    (ApiKey::InitProducerId, 1),
];

/// Returns its address. It runs until the process ends.
pub fn start() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            thread::spawn(|| serve(socket));
        }
    });
    address
}

fn serve(mut socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let port = socket.local_addr()?.port();
    let (mut len, mut buffer) = ([0; 4], vec![0; 2 << 20]);
    loop {
        socket.read_exact(&mut len)?;
        let request = &mut buffer[..u32::from_be_bytes(len) as usize];
        socket.read_exact(request)?;
        let [key, version] = [0, 2].map(|at| i16::from_be_bytes([request[at], request[at + 1]]));
        let mut reply = request[4..8].to_vec();
        answer(ApiKey::try_from(key).unwrap(), version, port, &mut reply);
        socket.write_all(&[&(reply.len() as u32).to_be_bytes(), &reply[..]].concat())?;
    }
}

fn answer(key: ApiKey, version: i16, port: u16, reply: &mut Vec<u8>) {
    let name = TopicName(TOPIC.into());
    let encoded = match key {
        ApiKey::ApiVersions => {
            let keys = OFFER.map(|(key, max)| {
                ApiVersion::default()
                    .with_api_key(key as i16)
                    .with_max_version(max)
            });
            ApiVersionsResponse::default()
                .with_api_keys(keys.into())
                .encode(reply, version)
        }
        ApiKey::Metadata => {
            let broker = MetadataResponseBroker::default()
                .with_host("127.0.0.1".into())
                .with_port(port.into());
            let topic = MetadataResponseTopic::default()
                .with_name(Some(name))
                .with_partitions(vec![MetadataResponsePartition::default()]);
            MetadataResponse::default()
                .with_brokers(vec![broker])
                .with_topics(vec![topic])
                .encode(reply, version)
        }
        ApiKey::InitProducerId => InitProducerIdResponse::default()
            .with_producer_id(1.into())
            .encode(reply, version),
        ApiKey::Produce => {
            let topic = TopicProduceResponse::default()
                .with_name(name)
                .with_partition_responses(vec![PartitionProduceResponse::default()]);
            ProduceResponse::default()
                .with_responses(vec![topic])
                .encode(reply, version)
        }
        other => unreachable!("{other:?} was not offered"),
    };
    encoded.unwrap();
}
