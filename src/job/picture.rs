//! Brings an image to a size and a format that every provider takes.

use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};

use crate::config::Paths;
use crate::model::error::{Doing, Result};
use crate::model::handle::Handle;
use crate::model::text::one_line;
use crate::store::{Db, blobs};

/// The longest side of an image. Providers scale a longer one down themselves, or refuse it.
const MOST_PIXELS: u32 = 1568;
/// The largest image. A request with as many of these as it may have stays below every provider's limit on its size.
const MOST_BYTES: usize = 700 << 10;

pub struct Picture {
    bytes: Vec<u8>,
    /// The image's size in pixels, as the model is told it.
    about: String,
}

impl Picture {
    /// The image is decoded whole, since a provider refuses every later request once it holds a damaged one.
    pub fn decode(bytes: Vec<u8>) -> Result<Self> {
        let what = "read the image";
        let reader = ImageReader::new(Cursor::new(&bytes)).with_guessed_format().doing(what)?;
        let format = reader.format();
        let mut decoder = reader.into_decoder().doing(what)?;
        image::Limits::default().reserve(decoder.total_bytes()).doing(what)?;
        let orientation = decoder.orientation().doing(what)?;
        let mut image = DynamicImage::from_decoder(decoder).doing(what)?;
        image.apply_orientation(orientation);
        let width = image.width();
        let height = image.height();
        let is_small = width.max(height) <= MOST_PIXELS;
        if is_small && bytes.len() <= MOST_BYTES && matches!(format, Some(ImageFormat::Png | ImageFormat::Jpeg)) {
            return Ok(Self { bytes, about: format!("{width}×{height}") });
        }
        let image = if is_small { image } else { image.thumbnail(MOST_PIXELS, MOST_PIXELS) };
        let scaled = if is_small { String::new() } else { format!(", shown at {}×{}", image.width(), image.height()) };
        Ok(Self { bytes: encode(&image).doing(what)?, about: format!("{width}×{height}{scaled}") })
    }

    /// Keeps the image with the agent's conversation, and returns the line that stands for it there.
    pub fn keep(self, paths: &Paths, db: &Db, agent: Handle, name: &str) -> Result<String> {
        let blob = blobs::put_kept(paths, db, agent, self.bytes)?;
        Ok(crate::model::image::marker(blob, &format!("{}, {}", one_line(name, 200), self.about)))
    }
}

/// Encodes an image as PNG, which keeps text sharp, or else as the best JPEG that is small enough.
fn encode(image: &DynamicImage) -> image::ImageResult<Vec<u8>> {
    let mut bytes = Vec::new();
    image.write_to(Cursor::new(&mut bytes), ImageFormat::Png)?;
    for quality in [85, 60, 25] {
        if bytes.len() <= MOST_BYTES {
            break;
        }
        bytes.clear();
        image.to_rgb8().write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, quality))?;
    }
    Ok(bytes)
}
