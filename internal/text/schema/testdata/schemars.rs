//! Writes what schemars emits, with serde's verdicts on some values. Run it as the main.rs of a crate that has schemars 1,
//! serde with `derive` and serde_json with `preserve_order`, and save the output as testdata/schemars.jsonl.
#![allow(dead_code)]
use schemars::{generate::SchemaSettings, JsonSchema};
use serde::{de::DeserializeOwned, Deserialize};
use std::collections::BTreeMap;

#[derive(Deserialize, JsonSchema)]
struct Sizes {
    small: u8,
    count: u32,
    offset: Option<i32>,
    index: Option<usize>,
    ratio: Option<f32>,
}

#[derive(Deserialize, JsonSchema)]
struct Point {
    x: i8,
}

#[derive(Deserialize, JsonSchema)]
enum External {
    /// Nothing at all.
    Empty,
    Hidden,
    At(Point),
    Pair(bool, char),
    Named { name: String },
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "type")]
enum Internal {
    Empty,
    At(Point),
    Named { name: String },
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "t", content = "c")]
enum Adjacent {
    Empty,
    List(Vec<Adjacent>),
}

#[derive(Deserialize, JsonSchema)]
struct Flattened {
    id: u16,
    #[serde(flatten)]
    rest: Internal,
}

fn write<T: JsonSchema + DeserializeOwned>(texts: &[&str]) {
    let (valid, invalid): (Vec<&str>, Vec<&str>) = texts.iter().partition(|text| serde_json::from_str::<T>(text).is_ok());
    for settings in [SchemaSettings::draft2020_12(), SchemaSettings::draft07()] {
        let schema = settings.into_generator().into_root_schema_for::<T>();
        println!("{}", serde_json::json!({"schema": schema, "valid": valid, "invalid": invalid}));
    }
}

fn main() {
    write::<Sizes>(&[
        r#"{"small":255,"count":4294967295,"offset":-2147483648,"index":7,"ratio":1e-3}"#,
        r#"{"small":256,"count":0}"#,
        r#"{"small":0,"count":4294967296}"#,
        r#"{"small":0,"count":0,"offset":2147483648}"#,
        r#"{"small":0,"count":0,"index":-1}"#,
    ]);
    write::<External>(&[r#""Empty""#, r#""Hidden""#, r#"{"At":{"x":1}}"#, r#"{"Pair":[true,"c"]}"#, r#"{"Pair":[true,"cc"]}"#, r#""At""#]);
    write::<Internal>(&[r#"{"type":"Empty"}"#, r#"{"type":"At","x":-128}"#, r#"{"type":"At"}"#, r#"{"type":"At","x":128}"#]);
    write::<Adjacent>(&[r#"{"t":"List","c":[{"t":"Empty"}]}"#, r#"{"t":"List","c":[{"t":"Full"}]}"#]);
    write::<Flattened>(&[r#"{"id":1,"type":"Named","name":"a"}"#, r#"{"id":1,"type":"Named"}"#, r#"{"type":"Empty"}"#]);
    write::<BTreeMap<u64, bool>>(&[r#"{"12":true}"#, r#"{"a":true}"#, r#"{"1":1}"#]);
    write::<(std::net::IpAddr, std::num::NonZeroU16)>(&[r#"["::1",1]"#, r#"["1.2.3",1]"#, r#"["1.2.3.4",0]"#]);
    write::<Result<std::time::Duration, String>>(&[r#"{"Ok":{"secs":1,"nanos":2}}"#, r#"{"Err":"no"}"#, r#"{}"#]);
}
