//! The first image of a GeoTIFF: one band, not rotated.

use std::io::Cursor;

use quick_xml::events::Event;
use tiff::decoder::Limits;
use tiff::tags::Tag;

use super::{Grid, Lattice, samples};

pub(super) type Decoder<'a> = tiff::decoder::Decoder<Cursor<&'a [u8]>>;

const MODEL_KEY: u16 = 1024;
const GDAL_METADATA: u16 = 42112;
const RASTER_KEY: u16 = 1025;
const GEOGRAPHIC_KEY: u16 = 2048;
const PROJECTED_KEY: u16 = 3072;
const PROJECTED_MODEL: u16 = 1;
const PIXEL_IS_POINT: u16 = 2;
const USER_DEFINED: u16 = 32767;

pub(super) fn parse(bytes: &[u8]) -> Result<Grid, String> {
    // The decoder asserts some things that a damaged file can make false.
    std::panic::catch_unwind(|| decode(bytes)).unwrap_or_else(|_| Err("this GeoTIFF is damaged".into()))
}

pub(super) fn unreadable(error: tiff::TiffError) -> String {
    format!("this GeoTIFF cannot be read ({error})")
}

fn decode(bytes: &[u8]) -> Result<Grid, String> {
    let mut limits = Limits::default();
    limits.decoding_buffer_size = bytes.len().saturating_mul(64);
    let mut decoder = Decoder::new(Cursor::new(bytes)).map_err(unreadable)?.with_limits(limits);
    if let Some(bands @ 2..) = whole(&mut decoder, Tag::SamplesPerPixel)? {
        return Err(format!("it has {bands} bands; save the one that you need as a file of its own"));
    }
    let mut lattice = lattice(&mut decoder)?;
    let south_first = lattice.height < 0.0;
    if south_first {
        (lattice.north, lattice.height) = (lattice.point(0.0, lattice.rows as f64).1, -lattice.height);
    }
    lattice.check()?;
    let mut values = samples::read(&mut decoder, &lattice, bytes)?;
    let metadata = decoder.get_tag_ascii_string(Tag::Unknown(GDAL_METADATA)).unwrap_or_default();
    let (scale, offset) = (item(&metadata, "scale").unwrap_or(1.0), item(&metadata, "offset").unwrap_or(0.0));
    values.iter_mut().for_each(|value| *value = *value * scale + offset);
    if south_first {
        values.reverse();
        values.chunks_mut(lattice.columns).for_each(<[f64]>::reverse);
    }
    Ok(Grid { lattice, values })
}

/// The number with that role in GDAL's metadata.
fn item(metadata: &str, role: &str) -> Option<f64> {
    let mut reader = quick_xml::Reader::from_str(metadata);
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) if tag.try_get_attribute("role").ok()?.is_some_and(|own| *own.value == *role) => {
                return reader.read_text(tag.name()).ok()?.trim().parse().ok();
            }
            Event::Eof => return None,
            _ => {}
        }
    }
}

pub(super) fn whole(decoder: &mut Decoder, tag: Tag) -> Result<Option<u16>, String> {
    Ok(decoder.find_tag_unsigned_vec(tag).map_err(unreadable)?.and_then(|all| all.first().copied()))
}

/// The height is negative if the rows run from south to north.
fn lattice(decoder: &mut Decoder) -> Result<Lattice, String> {
    let (columns, rows) = decoder.dimensions().map_err(unreadable)?;
    let [matrix, scale, tie] = [Tag::ModelTransformationTag, Tag::ModelPixelScaleTag, Tag::ModelTiepointTag]
        .map(|tag| decoder.get_tag_f64_vec(tag).unwrap_or_default());
    let (x, y, width, height) = match (&matrix[..], &scale[..], &tie[..]) {
        (_, &[width, height, ..], &[column, row, _, x, y, ..]) => (x - column * width, y + row * height, width, height),
        (&[width, 0.0, _, x, 0.0, step, _, y, ..], ..) => (x, y, width, -step),
        ([_, ..], ..) => return Err("it is rotated; warp it so that north is up".into()),
        _ => return Err("this TIFF does not say where it lies: it has no pixel scale and tie point".into()),
    };
    let keys = decoder.get_tag_u16_vec(Tag::GeoKeyDirectoryTag).unwrap_or_default();
    let key = |id| keys.as_chunks::<4>().0.iter().skip(1).find(|entry| entry[..2] == [id, 0]).map(|entry| entry[3]);
    let shift = if key(RASTER_KEY) == Some(PIXEL_IS_POINT) { 0.5 } else { 0.0 };
    // A projection without a code still names the degrees that it is based on, which are not its coordinates.
    let code = key(PROJECTED_KEY).or(key(GEOGRAPHIC_KEY).filter(|_| key(MODEL_KEY) != Some(PROJECTED_MODEL)));
    let crs = code.filter(|code| (1..USER_DEFINED).contains(code)).map(|code| format!("EPSG:{code}"));
    let (west, north) = (x - shift * width, y + shift * height);
    Ok(Lattice { columns: columns as usize, rows: rows as usize, west, north, width, height, crs })
}
