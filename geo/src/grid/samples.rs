//! A TIFF's strips or tiles as numbers.
//!
//! The `tiff` crate reads only the tags: its own decoder fails on some valid LZW tiles, takes a tile that
//! was left out for data, and treats values as colours.

use std::io::Read;

use tiff::tags::{ByteOrder, Tag};

use super::geotiff::{Decoder, unreadable, whole};
use super::{Lattice, or_missing};

const INTEGER_DIFFERENCES: u16 = 2;
const BYTE_DIFFERENCES: u16 = 3;

/// Fills the second slice from the first, or fails.
type Expand = fn(&[u8], &mut [u8]) -> Option<()>;

pub(super) fn read(decoder: &mut Decoder, lattice: &Lattice, file: &[u8]) -> Result<Vec<f64>, String> {
    let &Lattice { columns, rows, .. } = lattice;
    let (expand, best_ratio): (Expand, usize) = match whole(decoder, Tag::Compression)?.unwrap_or(1) {
        1 => (|from, to| { from }.read_exact(to).ok(), 1),
        5 => (lzw, 2_731),
        8 | 32946 => (|from, to| flate2::bufread::ZlibDecoder::new(from).read_exact(to).ok(), 1_032),
        32773 => (pack_bits, 64),
        other => return Err(format!("its compression (number {other}) is not Deflate, LZW or PackBits")),
    };
    let format = Format::of(decoder)?;
    let (wide, high) = decoder.chunk_dimensions();
    let (wide, high) = ((wide as usize).max(1), (high as usize).clamp(1, rows));
    if columns.max(wide).saturating_mul(rows * format.size) > file.len().saturating_mul(best_ratio) {
        return Err(format!("it claims {columns} by {rows} cells, too many for its {} bytes", file.len()));
    }
    let mut list = |tiles, strips| decoder.get_tag_u64_vec(tiles).or_else(|_| decoder.get_tag_u64_vec(strips));
    let starts = list(Tag::TileOffsets, Tag::StripOffsets).map_err(unreadable)?;
    let lengths = list(Tag::TileByteCounts, Tag::StripByteCounts).map_err(unreadable)?;
    let across = columns.div_ceil(wide);
    let block = |index: usize| file.get(*starts.get(index)? as usize..)?.get(..*lengths.get(index)? as usize);
    let blocks: Option<Vec<_>> = (0..across * rows.div_ceil(high)).map(block).collect();
    let blocks = blocks.ok_or("some of its strips or tiles are missing; is it cut short?")?;
    // As in GDAL, a block that was left out holds no data, or zeros if the file has no mark for that.
    let mut values = vec![format.no_data.map_or(0.0, |_| f64::NAN); columns * rows];
    let mut bytes = Vec::new();
    for (index, block) in blocks.into_iter().enumerate().filter(|(_, block)| !block.is_empty()) {
        let (west, north) = (index % across * wide, index / across * high);
        bytes.resize(high.min(rows - north) * wide * format.size, 0);
        expand(block, &mut bytes).ok_or_else(|| format!("its strip or tile number {} is damaged", index + 1))?;
        for (row, bytes) in (north..).zip(bytes.chunks_mut(wide * format.size)) {
            format.decode(bytes, &mut values[row * columns + west..][..wide.min(columns - west)]);
        }
    }
    Ok(values)
}

struct Format {
    /// Bytes to a sample.
    size: usize,
    big_endian: bool,
    predictor: u16,
    /// From a sample's bits, whatever lies above them.
    value: fn(u64) -> f64,
    no_data: Option<f64>,
}

impl Format {
    fn of(decoder: &mut Decoder) -> Result<Self, String> {
        let kind = whole(decoder, Tag::SampleFormat)?.unwrap_or(1);
        let bits = whole(decoder, Tag::BitsPerSample)?.unwrap_or(1);
        let value: fn(u64) -> f64 = match (kind, bits) {
            (1, 8) => |bits| (bits as u8).into(),
            (1, 16) => |bits| (bits as u16).into(),
            (1, 32) => |bits| (bits as u32).into(),
            (1, 64) => |bits| bits as f64,
            (2, 8) => |bits| (bits as i8).into(),
            (2, 16) => |bits| (bits as i16).into(),
            (2, 32) => |bits| (bits as i32).into(),
            (2, 64) => |bits| bits as i64 as f64,
            (3, 32) => |bits| decimal(f32::from_bits(bits as u32)),
            (3, 64) => f64::from_bits,
            _ => return Err(format!("its samples ({bits} bits, format {kind}) cannot be read; save it as Float32")),
        };
        let no_data = decoder.get_tag_ascii_string(Tag::GdalNodata).ok();
        let no_data = no_data.and_then(|text| text.trim_matches([' ', '\0']).parse::<f64>().ok());
        Ok(Self {
            size: usize::from(bits / 8),
            big_endian: decoder.byte_order() == ByteOrder::BigEndian,
            predictor: whole(decoder, Tag::Predictor)?.unwrap_or(1),
            value,
            no_data: no_data.map(|mark| if (kind, bits) == (3, 32) { decimal(mark as f32) } else { mark }),
        })
    }

    /// One row of a block, which may be wider than `values`.
    fn decode(&self, bytes: &mut [u8], values: &mut [f64]) {
        if self.predictor == BYTE_DIFFERENCES {
            (1..bytes.len()).for_each(|at| bytes[at] = bytes[at].wrapping_add(bytes[at - 1]));
        }
        let (wide, mut bits) = (bytes.len() / self.size, 0u64);
        for (column, value) in values.iter_mut().enumerate() {
            let at = |rank| match self.predictor {
                BYTE_DIFFERENCES => rank * wide + column,
                _ if self.big_endian => column * self.size + rank,
                _ => (column + 1) * self.size - 1 - rank,
            };
            let stored = (0..self.size).fold(0, |high, rank| high << 8 | u64::from(bytes[at(rank)]));
            bits = if self.predictor == INTEGER_DIFFERENCES { bits.wrapping_add(stored) } else { stored };
            *value = or_missing((self.value)(bits), self.no_data.unwrap_or(f64::NAN));
        }
    }
}

fn lzw(mut from: &[u8], mut to: &mut [u8]) -> Option<()> {
    let mut decoder = weezl::decode::Decoder::with_tiff_size_switch(weezl::BitOrder::Msb, 8);
    while !to.is_empty() {
        let step = decoder.decode_bytes(from, to);
        (from, to) = (&from[step.consumed_in..], &mut to[step.consumed_out..]);
        if !matches!(step.status, Ok(weezl::LzwStatus::Ok)) {
            break;
        }
    }
    to.is_empty().then_some(())
}

fn pack_bits(mut from: &[u8], mut to: &mut [u8]) -> Option<()> {
    while !to.is_empty() {
        match usize::from(*from.split_off_first()?) {
            count @ ..128 => to.split_off_mut(..=count)?.copy_from_slice(from.split_off(..=count)?),
            128 => {}
            count => to.split_off_mut(..257 - count)?.fill(*from.split_off_first()?),
        }
    }
    Some(())
}

/// The number with the fewest decimals that is stored as `sample`, so that 0.1 reads as 0.1.
fn decimal(sample: f32) -> f64 {
    let exact = f64::from(sample);
    let scales = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12];
    let mut candidates = scales.into_iter().map(|scale| (exact * scale).round() / scale);
    candidates.find(|&short| short as f32 == sample || short.is_nan()).unwrap_or(exact)
}
