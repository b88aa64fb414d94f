use geo::{Area as _, BooleanOps, LineString, MultiPolygon, Polygon, Rect};
use proptest::prelude::*;
use tiff::encoder::{Compression, DeflateLevel, TiffEncoder, colortype};
use tiff::tags::Tag;

use super::*;
use crate::{Area, seeded};

const HEADER: &str = "ncols 3\nnrows 2\nxllcorner 10\nyllcorner 20\ncellsize 2\n";
const VALUES: &str = "[0.1, 2.0, NaN, 4.0, 5.0, -6.5]";

fn lattice(columns: usize, rows: usize, west: f64, north: f64, side: f64) -> Lattice {
    Lattice { columns, rows, west, north, width: side, height: side, crs: None }
}

fn area(west: f64, south: f64, east: f64, north: f64) -> Area {
    Area::plain("a".into(), Rect::new((west, south), (east, north)).to_polygon().into())
}

fn tiff(compression: Compression, keys: &[u16], matrix: Option<[f64; 8]>) -> Vec<u8> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new(&mut bytes).unwrap().with_compression(compression);
    let mut image = encoder.new_image::<colortype::Gray32Float>(3, 2).unwrap();
    let tags = image.encoder();
    if let Some(matrix) = matrix {
        tags.write_tag(Tag::ModelTransformationTag, &[matrix, [0.0; 8]].concat()[..]).unwrap();
    } else {
        tags.write_tag(Tag::ModelPixelScaleTag, &[2.0, 2.0, 0.0][..]).unwrap();
        tags.write_tag(Tag::ModelTiepointTag, &[0.0, 0.0, 0.0, 10.0, 24.0, 0.0][..]).unwrap();
    }
    tags.write_tag(Tag::GeoKeyDirectoryTag, &[&[1, 1, 0, keys.len() as u16 / 4], keys].concat()[..]).unwrap();
    tags.write_tag(Tag::GdalNodata, "-999.900024414").unwrap();
    image.write_data(&[0.1, 2.0, -999.9, 4.0, 5.0, -6.5]).unwrap();
    bytes.into_inner()
}

fn compressions() -> [Compression; 4] {
    [Compression::Uncompressed, Compression::Lzw, Compression::Deflate(DeflateLevel::Fast), Compression::Packbits]
}

#[test]
fn every_way_of_saving_a_grid_reads_alike() {
    let texts = [
        format!("{HEADER}0.1 2 -9999\n4 5 -6.5"),
        format!("{HEADER}NODATA_value nan\n0,1 2\nnan 4\t5\n\n-6,5\n"),
        "\u{feff}NROWS 2\r\nNCOLS 3\r\nDY 2\r\nDX 2\r\nYLLCENTER 21\r\nXLLCENTER 11\r\nnodata -1\r\n.1 2 -1 4 5e0 -6.5\r\n".into(),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain(compressions().map(|it| tiff(it, &[], None))) {
        let grid = Grid::parse(&bytes).unwrap();
        assert_eq!((grid.lattice, format!("{:?}", grid.values)), (lattice(3, 2, 10.0, 24.0, 2.0), VALUES.into()));
    }
}

#[test]
fn a_geotiff_says_where_it_lies() {
    let read = |keys: &[u16], matrix| Grid::parse(&tiff(Compression::Uncompressed, keys, matrix));
    let points = read(&[1025, 0, 1, 2, 2048, 0, 1, 4258, 3072, 0, 1, 25832], None).unwrap().lattice;
    assert_eq!((points.centre(0), points.crs.as_deref()), ((10.0, 24.0), Some("EPSG:25832")));
    assert_eq!(read(&[1024, 0, 1, 1, 2048, 0, 1, 4326], None).unwrap().lattice.crs, None);
    let south_first = read(&[], Some([2.0, 0.0, 0.0, 10.0, 0.0, 2.0, 0.0, 20.0])).unwrap();
    assert_eq!((south_first.lattice.north, south_first.values[0]), (24.0, 4.0));
    assert!(read(&[], Some([2.0, 0.1, 0.0, 10.0, 0.1, -2.0, 0.0, 24.0])).unwrap_err().contains("rotated"));
}

#[test]
fn tiles_may_overhang_hold_differences_or_be_left_out() {
    let mut bytes = std::io::Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new(&mut bytes).unwrap();
    let mut tags = encoder.image_directory().unwrap();
    let start = tags.write_data(&[-5i16, 7, 1, -2][..]).unwrap() as u32;
    for (tag, value) in [
        (Tag::ImageWidth, 5u16),
        (Tag::ImageLength, 2),
        (Tag::TileWidth, 2),
        (Tag::TileLength, 2),
        (Tag::BitsPerSample, 16),
        (Tag::SampleFormat, 2),
        (Tag::Predictor, 2),
        (Tag::PhotometricInterpretation, 1),
    ] {
        tags.write_tag(tag, value).unwrap();
    }
    tags.write_tag(Tag::TileOffsets, &[start, 0, start][..]).unwrap();
    tags.write_tag(Tag::TileByteCounts, &[8u32, 0, 8][..]).unwrap();
    tags.write_tag(Tag::ModelPixelScaleTag, &[1.0; 3][..]).unwrap();
    tags.write_tag(Tag::ModelTiepointTag, &[0.0; 6][..]).unwrap();
    tags.write_tag(Tag::GdalNodata, "-1").unwrap();
    tags.finish().unwrap();
    let values = Grid::parse(bytes.get_ref()).unwrap().values;
    assert_eq!(format!("{values:?}"), "[-5.0, 2.0, NaN, NaN, -5.0, 1.0, NaN, NaN, NaN, 1.0]");
}

#[test]
fn unusable_grids_name_the_cause() {
    let mut colours = std::io::Cursor::new(Vec::new());
    TiffEncoder::new(&mut colours).unwrap().write_image::<colortype::RGB8>(1, 1, &[1, 2, 3]).unwrap();
    assert!(Grid::parse(colours.get_ref()).unwrap_err().contains("3 bands"));
    for (text, cause) in [
        (format!("{HEADER}10 20 30 40 50"), "only 5"),
        (format!("{HEADER}1 2 3 4 5 6 7"), "has 7"),
        (format!("{HEADER}1 2 3\n4 x 6"), "line 7: \"x\" is not a number"),
        (HEADER.replace("ncols 3", "ncols 30000000"), "too many for its"),
        (HEADER.replace("ncols 3", "ncols 1e30"), "100 million"),
        (HEADER.replace("cellsize 2", "cellsize 0"), "positive"),
        (HEADER.replace("cellsize 2", ""), "lacks `cellsize`"),
        ("time,rain".into(), "neither"),
    ] {
        let error = Grid::parse(text.as_bytes()).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_sphere_takes_degrees_as_they_are() {
    let radar = lattice(900, 900, -523_462.0, -3_758_645.0, 1000.0);
    assert!(Placed::new(radar.clone(), None).err().unwrap().contains("`crs`"));
    assert!(Placed::new(radar.clone(), Some("EPSG:4326")).err().unwrap().contains("not on the Earth"));
    let crs = "+proj=stere +lat_0=90 +lat_ts=60 +lon_0=10 +a=6370040 +b=6370040 +units=m";
    let placed = Placed::new(radar, Some(crs)).unwrap();
    let _: &(dyn Send + Sync) = &placed;
    // The composite is centred on 9° E, 51° N.
    assert!(crate::metres(placed.degrees(450 * 900 + 450), (9.0, 51.0)) < 720.0);
    let (lon, lat) = placed.degrees(123_456);
    assert_eq!((placed.cell_of(lon, lat), placed.cell_of(0.0, 0.0)), (Some(123_456), None));
}

#[test]
fn cells_in_degrees_count_by_their_true_area() {
    let (whole, north) = (area(-10.0, 50.0, -8.0, 52.0), area(-10.0, 51.0, -9.0, 52.0));
    let from_greenwich = Placed::new(lattice(2, 2, 350.0, 52.0, 1.0), Some("EPSG:4326")).unwrap();
    for placed in [Placed::around(&whole, 2), from_greenwich] {
        let (cells, outside) = placed.cover(&whole);
        assert_eq!((cells.len(), outside, placed.degrees(0)), (4, 0.0, (-9.5, 51.5)));
        assert!((cells[0].1 - north.km2() / whole.km2()).abs() < 1e-4);
        assert_eq!(placed.cover(&area(-9.0, 51.0, -7.0, 52.0)), (vec![(1, 0.5)], 0.5));
        assert_eq!(placed.cover(&area(20.0, 0.0, 21.0, 1.0)), (vec![], 1.0));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn shares_equal_clipping(radii in prop::collection::vec(1.0..5.0, 5..12), x in -3.0..9.0, y in -3.0..8.0, turned: bool) {
        let ring = |scale: f64| -> LineString {
            let angle = std::f64::consts::TAU / radii.len() as f64 * if turned { -1.0 } else { 1.0 };
            let point = |(i, radius): (usize, &f64)| (x + scale * radius * (i as f64 * angle).cos(), y + scale * radius * (i as f64 * angle).sin());
            radii.iter().enumerate().map(point).collect()
        };
        let shape = MultiPolygon(vec![Polygon::new(ring(1.0), vec![ring(0.5)]), Polygon::new(ring(0.2), vec![])]);
        let (cells, outside) = cover::shares(&shape, 6, 5);
        prop_assert!((cells.iter().map(|cell| cell.1).sum::<f64>() + outside - 1.0).abs() < 1e-9);
        for cell in 0..30 {
            let (west, north) = ((cell % 6) as f64, (cell / 6) as f64);
            let clipped = shape.intersection(&area(west, north, west + 1.0, north + 1.0).shape).unsigned_area();
            let share = cells.iter().find(|it| it.0 == cell).map_or(0.0, |it| it.1);
            prop_assert!((share - clipped / shape.unsigned_area()).abs() < 1e-6);
        }
    }

    #[test]
    fn damage_gives_an_error_or_a_whole_grid(kind in 0..5usize, changes: [(prop::sample::Index, u8); 2]) {
        let text = || format!("{HEADER}1 2 3 4 5 6").into_bytes();
        let mut bytes = compressions().get(kind).map_or_else(text, |&it| tiff(it, &[], None));
        for (at, byte) in changes {
            *at.get_mut(&mut bytes) = byte;
        }
        if let Ok(grid) = Grid::parse(&bytes) {
            prop_assert_eq!(grid.lattice.check(), Ok(grid.values.len()));
        }
    }
}
