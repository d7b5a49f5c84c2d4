//! Records of every kind as one Parquet table. A key that a record lacks is null.

use std::io::Write;

use ::parquet::basic::Compression;
use ::parquet::data_type::{BoolType, ByteArrayType, DataType, DoubleType, Int64Type};
use ::parquet::errors::Result;
use ::parquet::file::properties::WriterProperties;
use ::parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use serde_json::Value;

use crate::model::record::Map;

/// The size of a row group, which is held in memory until it is written.
const GROUP_ROWS: usize = 8192;

#[derive(Clone, Copy)]
enum Type {
    Text,
    Time,
    Integer,
    Real,
    Flag,
}

const COLUMNS: [(Type, &str); 5] = [
    (
        Type::Text,
        "kind id verb summary argv command description cwd stdout stderr error origin client workspace root agent job blob project \
         task context unit judge verdict class call reason failure state request_id day purpose provider model",
    ),
    (Type::Time, "time"),
    (
        Type::Integer,
        "ts_usec ended_usec exit duration_ms wall_usec cpu_usec memory_peak pids_peak cpu_pressure_usec \
         memory_pressure_usec io_pressure_usec output_bytes input_tokens output_tokens cache_read_tokens cache_write_tokens",
    ),
    (Type::Real, "cost_usd"),
    (Type::Flag, "truncated tty estimated unconfined"),
];

fn columns() -> impl Iterator<Item = (Type, &'static str)> {
    COLUMNS.into_iter().flat_map(|(kind, names)| names.split_whitespace().map(move |name| (kind, name)))
}

pub struct Table<W: Write + Send> {
    writer: SerializedFileWriter<W>,
    rows: Vec<Map>,
}

impl<W: Write + Send> Table<W> {
    pub fn new(to: W) -> Result<Self> {
        let field = |(kind, name)| match kind {
            Type::Text => format!("optional binary {name} (STRING);"),
            Type::Time => format!("optional int64 {name} (TIMESTAMP(MICROS,true));"),
            Type::Integer => format!("optional int64 {name};"),
            Type::Real => format!("optional double {name};"),
            Type::Flag => format!("optional boolean {name};"),
        };
        let schema = ::parquet::schema::parser::parse_message_type(&format!(
            "message history {{ {} }}",
            String::from_iter(columns().map(field))
        ))?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        Ok(Self { writer: SerializedFileWriter::new(to, schema.into(), properties.into())?, rows: Vec::new() })
    }

    pub fn add(&mut self, rows: Vec<Map>) -> Result<()> {
        self.rows.extend(rows);
        if self.rows.len() >= GROUP_ROWS { self.flush() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<()> {
        if !self.rows.is_empty() {
            self.flush()?;
        }
        self.writer.close().map(drop)
    }

    fn flush(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.rows);
        let mut group = self.writer.next_row_group()?;
        for (kind, name) in columns() {
            let mut column = group.next_column()?.expect("the schema has these columns");
            let key = if matches!(kind, Type::Time) { "ts_usec" } else { name };
            let values = rows.iter().map(|row| row.get(key));
            let text = |value: &Value| {
                Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned).into_bytes().into())
            };
            match kind {
                Type::Text => fill::<ByteArrayType>(&mut column, values.map(|value| text(value?))),
                Type::Time | Type::Integer => fill::<Int64Type>(&mut column, values.map(|value| value?.as_i64())),
                Type::Real => fill::<DoubleType>(&mut column, values.map(|value| value?.as_f64())),
                Type::Flag => fill::<BoolType>(&mut column, values.map(|value| value?.as_bool())),
            }?;
            column.close()?;
        }
        group.close().map(drop)
    }
}

fn fill<T: DataType>(
    column: &mut SerializedColumnWriter<'_>,
    values: impl Iterator<Item = Option<T::T>>,
) -> Result<()> {
    let (is_present, values): (Vec<i16>, Vec<Option<T::T>>) =
        values.map(|value| (i16::from(value.is_some()), value)).unzip();
    column.typed::<T>().write_batch(&Vec::from_iter(values.into_iter().flatten()), Some(&is_present), None).map(drop)
}
