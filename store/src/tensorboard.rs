//! Steps as TensorBoard's events: protobuf messages in TFRecord frames.

use crc_fast::CrcAlgorithm;
use prost::Message;

use crate::StepRecord;

#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(uint64, tag = "2")]
    step: u64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, optional, tag = "2")]
    value: Option<f32>,
}

/// What a file starts with. Times are seconds since 1970.
pub fn header(wall_time: f64) -> Vec<u8> {
    frame(&Event { wall_time, file_version: Some("brain.Event:2".into()), ..Event::default() })
}

/// One step's scalars.
pub fn event(record: &StepRecord, wall_time: f64) -> Vec<u8> {
    let scalars = [
        ("train/loss", Some(record.loss)),
        ("train/accuracy", Some(record.accuracy)),
        ("train/gradient_norm", Some(record.gradient_norm)),
        ("train/learning_rate", Some(record.learning_rate)),
        ("time/step", Some(record.seconds)),
        ("time/data_wait", Some(record.wait_seconds)),
        ("validation/loss", record.validation_loss),
        ("validation/accuracy", record.validation_accuracy),
    ];
    let mut values = Vec::new();
    for (tag, value) in scalars {
        if value.is_some() {
            values.push(Scalar { tag: tag.into(), value });
        }
    }
    frame(&Event { wall_time, step: record.step, file_version: None, summary: Some(Summary { values }) })
}

/// The length and the message, each followed by its checksum.
fn frame(event: &Event) -> Vec<u8> {
    let message = event.encode_to_vec();
    let length = (message.len() as u64).to_le_bytes();
    [&length[..], &masked_crc(&length), &message, &masked_crc(&message)].concat()
}

/// CRC-32C, masked as TFRecord defines.
fn masked_crc(bytes: &[u8]) -> [u8; 4] {
    const MASK_ROTATION: u32 = 15;
    const MASK_DELTA: u32 = 0xa282_ead8;
    let crc = crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, bytes) as u32;
    crc.rotate_right(MASK_ROTATION).wrapping_add(MASK_DELTA).to_le_bytes()
}
