//! From a picture and a view of it to a sample's pixels.

mod warp;

use anyhow::Result;
use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};

use super::geometry::{Matrix, Rect, View};
use super::picture::Picture;
use crate::size::Size;
pub(super) use warp::Beyond;

/// A warp that steps over more of the picture's pixels than this would alias.
const LONGEST_STEP: f64 = 1.4;

/// Writes what `view` shows of an image to `out` (`size` x 3). The image's full size is `source`,
/// and `picture` holds it at any scale.
pub(super) fn render(
    picture: &Picture,
    source: Size,
    view: &View,
    size: Size,
    beyond: Beyond,
    out: &mut [u8],
) -> Result<()> {
    let onto =
        |picture: &Picture| Matrix::between(Rect::covering(source), picture.area) * view.matrix;
    if let Some((window, mirrored)) = onto(picture).as_window()
        && let Some(window) = inside(window, picture.size())
    {
        // This is the antialiased bilinear filter that Pillow uses.
        resize(picture, window, FilterType::Bilinear, size, out)?;
        if mirrored {
            let pixels = out.as_chunks_mut::<3>().0;
            pixels.chunks_mut(size.width).for_each(<[_]>::reverse);
        }
        return Ok(());
    }

    let from_pixels = Matrix::onto(Rect::covering(size)).inverse();
    let rescaled = size_for_warping(picture, onto(picture), size)
        .map(|size| resized(picture, size))
        .transpose()?;
    let picture = rescaled.as_ref().unwrap_or(picture);
    warp::bilinear(&picture.pixels, onto(picture) * from_pixels, beyond, size.width, out);
    Ok(())
}

/// The whole picture at another size, to be sampled again. The filter is a sharp one, so that
/// the two steps together blur about as much as one.
pub(super) fn resized(picture: &Picture, size: Size) -> Result<Picture> {
    whole(picture, FilterType::CatmullRom, size)
}

/// Resizes as [`resized`] does, but with a soft filter that leaves little aliasing.
pub(super) fn blurred(picture: &Picture, size: Size) -> Result<Picture> {
    whole(picture, FilterType::Bilinear, size)
}

fn whole(picture: &Picture, filter: FilterType, size: Size) -> Result<Picture> {
    let mut copy = Picture::blank(size);
    resize(picture, picture.area, filter, size, &mut copy.pixels)?;
    Ok(copy)
}

fn resize(
    picture: &Picture,
    window: Rect,
    filter: FilterType,
    size: Size,
    out: &mut [u8],
) -> Result<()> {
    let (width, height) = picture.pixels.dimensions();
    let from = TypedImageRef::<U8x3>::from_buffer(width, height, &picture.pixels)?;
    let mut to = TypedImage::<U8x3>::from_buffer(size.width as u32, size.height as u32, out)?;
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter)).crop(
        window.x,
        window.y,
        window.width,
        window.height,
    );
    Ok(Resizer::new().resize_typed(&from, &mut to, &options)?)
}

/// `window`, if it lies within `bounds`, freed of the rounding errors that would put it outside.
fn inside(window: Rect, bounds: Size) -> Option<Rect> {
    // Multiples of a power of two add up exactly.
    let snap = |edge: f64| (edge * 65536.0).round() / 65536.0;
    let x = snap(window.x);
    let right = snap(window.x + window.width);
    let y = snap(window.y);
    let bottom = snap(window.y + window.height);
    let bounds = Rect::covering(bounds);
    (x >= 0.0 && y >= 0.0 && right <= bounds.width && bottom <= bounds.height).then_some(Rect {
        x,
        y,
        width: right - x,
        height: bottom - y,
    })
}

/// The size that `picture` must be given before it is warped by `matrix`, or `None` if its own will
/// do.
fn size_for_warping(picture: &Picture, matrix: Matrix, sample: Size) -> Option<Size> {
    let centre = matrix.apply([0.0, 0.0]);
    let right = matrix.apply([2.0 / sample.width as f64, 0.0]);
    let below = matrix.apply([0.0, 2.0 / sample.height as f64]);
    let steps = [0, 1].map(|axis| (right[axis] - centre[axis]).hypot(below[axis] - centre[axis]));

    let Size { height, width } = picture.size();
    let will_do = steps.iter().all(|&step| step <= LONGEST_STEP)
        && warp::SIDES.contains(&width)
        && warp::SIDES.contains(&height);
    let side = |length: f64, step: f64| {
        ((length / step.max(1.0)).round() as usize).clamp(*warp::SIDES.start(), *warp::SIDES.end())
    };
    (!will_do).then(|| Size {
        width: side(picture.area.width, steps[0]),
        height: side(picture.area.height, steps[1]),
    })
}
