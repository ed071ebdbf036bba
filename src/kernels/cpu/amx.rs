//! The multiplication on Intel's matrix unit, AMX.
//!
//! It has eight *tiles* of 16 rows of 16 words. Four hold sums, two the left operand and two the
//! right. A right operand already lies as the tiles want it. Rows of the left one are read in place
//! where they are evenly spaced, and are copied otherwise.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::*;
use std::cell::RefCell;
use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable, cast_slice};

use super::ahead::{Ahead, LINE, fetch};
use super::isa::{Isa, vectorised};
use super::multiply::{Left, Product};
use super::planes::Row;
use super::transpose::transpose;

/// A tile has this many rows, and as many words in each.
const SIDE: usize = 16;
/// The bytes from one row of a right operand or a product to the next.
const PITCH: usize = size_of::<Row<f32>>();

/// Proves that this process may use the unit, and AVX-512.
#[derive(Clone, Copy)]
pub struct Amx(());

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Tile([[f32; SIDE]; SIDE]);

// SAFETY: it is words, without padding.
unsafe impl Zeroable for Tile {}
unsafe impl Pod for Tile {}

/// One thread's buffers. Making them sets up that thread's tiles.
struct Workspace {
    /// For each run of 16 steps, the bytes to its words in a row of the left operand.
    offsets: Vec<usize>,
    /// For each run, the bytes to its tile in `copies`.
    copy_offsets: Vec<usize>,
    /// For each run, where its rows of the right operand are.
    rights: Vec<*const Row<f32>>,
    /// The right operand of each run that is short, filled up with zeros.
    tails: Vec<[Row<f32>; SIDE]>,
    copies: [Vec<Tile>; 2],
    /// The sums of a tile that has fewer than 16 rows.
    spare: [Row<f32>; SIDE],
}

/// Sixteen rows of both the left operand and the product.
#[derive(Clone, Copy)]
struct Strip<'a> {
    words: *const u8,
    pitch: usize,
    offsets: &'a [usize],
    sums: *mut Row<f32>,
}

impl Amx {
    /// AMX takes this many steps at once, and is fastest on a multiple of them.
    pub const STEPS: usize = SIDE;

    pub fn try_new() -> Option<Self> {
        static USABLE: LazyLock<bool> = LazyLock::new(|| {
            let features = raw_cpuid::CpuId::new().get_extended_feature_info();
            features.is_some_and(|it| it.has_amx_tile() && it.has_amx_bf16() && it.has_amx_int8())
                && is_x86_feature_detected!("avx512f")
                && is_granted()
        });
        USABLE.then_some(Self(()))
    }

    /// Computes what [`multiply`](super::multiply::multiply) does, in bf16 or in bytes.
    ///
    /// # Safety
    ///
    /// Every word of `left` must lie within its data, `right` must have a row for each step of each
    /// segment, and `product` one for each row of `left`.
    pub unsafe fn multiply<I: Isa, const STRIDE: usize>(
        self,
        isa: I,
        left: Left<I::Element, STRIDE>,
        right: &[Row<f32>],
        product: Product,
        ahead: &mut Ahead,
    ) {
        thread_local!(static WORKSPACE: RefCell<Workspace> = RefCell::new(Workspace::new(Amx(()))));
        WORKSPACE.with_borrow_mut(|workspace| {
            vectorised!(isa, move || {
                workspace.plan(&left, right);
                for (rows, out) in left.rows.chunks(2 * SIDE).zip(product.rows.chunks_mut(2 * SIDE))
                {
                    unsafe {
                        workspace.multiply(
                            isa,
                            Left::<_, STRIDE> { rows, ..left },
                            out,
                            product.add,
                            ahead,
                        )
                    };
                }
            });
        });
    }
}

/// A process must ask Linux for the tiles, since they make a signal's frame larger.
fn is_granted() -> bool {
    #[cfg(target_os = "linux")]
    {
        const REQUEST_PERMISSION: libc::c_long = 0x1023;
        const TILE_DATA: libc::c_long = 18;
        // SAFETY: the call takes two numbers.
        unsafe { libc::syscall(libc::SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0 }
    }
    #[cfg(not(target_os = "linux"))]
    false
}

impl Workspace {
    fn new(_: Amx) -> Self {
        // Palette 1, then each tile's bytes in a row as 16 bits, then each one's rows.
        let mut shapes = [0u8; 64];
        shapes[0] = 1;
        for tile in 0..8 {
            (shapes[16 + 2 * tile], shapes[48 + tile]) = (LINE as u8, SIDE as u8);
        }
        // SAFETY: the token proves the instruction, which reads 64 bytes.
        unsafe { asm!("ldtilecfg [{}]", in(reg) shapes.as_ptr(), options(nostack, readonly)) };
        Self {
            offsets: Vec::new(),
            copy_offsets: Vec::new(),
            rights: Vec::new(),
            tails: Vec::new(),
            copies: Default::default(),
            spare: [Row::zero(); SIDE],
        }
    }

    /// Cuts each segment into runs of 16 steps.
    #[inline(always)]
    fn plan<E, const STRIDE: usize>(&mut self, left: &Left<E, STRIDE>, right: &[Row<f32>]) {
        let whole = left.steps / SIDE * SIDE;
        let rest = left.steps % SIDE;
        self.offsets.clear();
        self.rights.clear();
        if rest > 0 && self.tails.len() < left.segments.len() {
            self.tails.resize(left.segments.len(), [Row::zero(); SIDE]);
        }
        for (index, (segment, right)) in
            left.segments.iter().zip(right.chunks(left.steps)).enumerate()
        {
            for step in (0..left.steps).step_by(SIDE) {
                self.offsets.push(segment * size_of::<E>() + step * STRIDE * size_of::<u32>());
            }
            self.rights.extend(right[..whole].chunks(SIDE).map(<[_]>::as_ptr));
            if rest > 0 {
                let (given, filling) = self.tails[index].split_at_mut(rest);
                given.copy_from_slice(&right[whole..]);
                filling.fill(Row::zero());
                self.rights.push(self.tails[index].as_ptr());
            }
        }
        for run in self.copy_offsets.len()..self.offsets.len() {
            self.copy_offsets.push(run * size_of::<Tile>());
            self.copies.iter_mut().for_each(|tiles| tiles.push(Tile::zeroed()));
        }
    }

    /// Multiplies up to 32 rows, as planned. It requires what [`Amx::multiply`] does.
    #[inline(always)]
    unsafe fn multiply<I: Isa, const STRIDE: usize>(
        &mut self,
        isa: I,
        left: Left<I::Element, STRIDE>,
        out: &mut [Row<f32>],
        add: bool,
        ahead: &mut Ahead,
    ) {
        let (out, short) = out.split_at_mut(out.len() / SIDE * SIDE);
        if add && !short.is_empty() {
            self.spare[..short.len()].copy_from_slice(short);
        }
        let sums = out.as_mut_ptr();
        let spare = self.spare.as_mut_ptr();
        let mut strips = [None; 2];
        for (index, (rows, copies)) in left.rows.chunks(SIDE).zip(&mut self.copies).enumerate() {
            let sums = if rows.len() == SIDE { sums.wrapping_add(index * SIDE) } else { spare };
            let (left, apart) = (Left::<_, STRIDE> { rows, ..left }, spacing(rows));
            strips[index] = Some(match apart {
                Some(apart) if STRIDE == 1 && left.steps.is_multiple_of(SIDE) => Strip {
                    words: left.data.as_ptr().wrapping_add(rows[0]).cast(),
                    pitch: apart.wrapping_mul(size_of::<I::Element>()),
                    offsets: &self.offsets,
                    sums,
                },
                _ => {
                    unsafe { copy(isa, left, &self.offsets, copies) };
                    Strip {
                        words: copies.as_ptr().cast(),
                        pitch: LINE,
                        offsets: &self.copy_offsets,
                        sums,
                    }
                }
            });
        }
        // SAFETY: each strip has 16 rows of sums, and 16 x 16 words at each offset.
        unsafe {
            match strips {
                [Some(top), Some(bottom)] => {
                    two_strips::<I>([top, bottom], &self.rights, add, ahead)
                }
                [Some(only), None] => one_strip::<I>(only, &self.rights, add),
                [None, _] => {}
            }
        }
        if !short.is_empty() {
            short.copy_from_slice(&self.spare[..short.len()]);
        }
    }
}

/// How far apart `rows` are, if they are 16 and evenly spaced.
#[inline(always)]
fn spacing(rows: &[usize]) -> Option<usize> {
    let rows: &[usize; SIDE] = rows.try_into().ok()?;
    let apart = rows[1].wrapping_sub(rows[0]);
    let mut stray = 0;
    for (index, row) in rows.iter().enumerate() {
        stray |= row ^ rows[0].wrapping_add(index.wrapping_mul(apart));
    }
    (stray == 0).then_some(apart)
}

/// Copies up to 16 rows into a tile for each of `offsets`. A run that is short ends in zeros. Every
/// word of `left` must lie within its data.
#[inline(always)]
unsafe fn copy<I: Isa, const STRIDE: usize>(
    isa: I,
    left: Left<I::Element, STRIDE>,
    offsets: &[usize],
    tiles: &mut [Tile],
) {
    let is_across = STRIDE > 1 && spacing(left.rows) == Some(I::PER_WORD);
    let mut done = 0;
    for (offset, Tile(tile)) in offsets.iter().zip(tiles) {
        let steps = SIDE.min(left.steps - done);
        done = (done + steps) % left.steps;
        let data = &left.data[offset / size_of::<I::Element>()..];
        if is_across {
            if steps < SIDE {
                *tile = Zeroable::zeroed();
            }
            let from =
                cast_slice(&data[left.rows[0]..][..((steps - 1) * STRIDE + SIDE) * I::PER_WORD]);
            transpose(isa, from, STRIDE, tile.as_flattened_mut(), SIDE, steps, SIDE);
            continue;
        }
        for (out, &row) in tile.iter_mut().zip(left.rows) {
            // SAFETY: the token proves AVX-512, and only words of `left` are read.
            *out = bytemuck::cast(unsafe {
                let first = data.as_ptr().add(row).cast();
                let wanted = ((1u32 << steps) - 1) as u16;
                let lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
                let places = _mm512_mullo_epi32(lanes, _mm512_set1_epi32(STRIDE as i32));
                match STRIDE {
                    1 => _mm512_maskz_loadu_ps(wanted, first),
                    _ => _mm512_mask_i32gather_ps::<4>(_mm512_setzero_ps(), wanted, places, first),
                }
            });
        }
    }
}

macro_rules! load {
    ($tile:literal, $from:expr, $pitch:expr) => {
        asm!(concat!("tileloadd tmm", $tile, ", [{} + {}]"), in(reg) $from, in(reg) $pitch, options(nostack, readonly))
    };
}

/// Starts a tile of sums, whose place is so many quarters along the rows at `$sums`.
macro_rules! begin {
    ($add:expr, $($tile:literal: $sums:expr, $quarter:expr);*) => {$(
        match $add {
            true => load!($tile, $sums.byte_add($quarter * LINE), PITCH),
            false => asm!(concat!("tilezero tmm", $tile), options(nostack, nomem)),
        }
    )*};
}

macro_rules! end {
    ($($tile:literal: $sums:expr, $quarter:expr);*) => {$(
        asm!(concat!("tilestored [{} + {}], tmm", $tile), in(reg) $sums.byte_add($quarter * LINE), in(reg) PITCH, options(nostack));
    )*};
}

macro_rules! dot {
    ($isa:ty, $tiles:literal) => {
        match <$isa>::IS_BYTES {
            true => asm!(concat!("tdpbusd ", $tiles), options(nostack, nomem)),
            false => asm!(concat!("tdpbf16ps ", $tiles), options(nostack, nomem)),
        }
    };
}

/// Takes half of the columns at a time, so that each tile that is loaded serves twice.
#[inline(always)]
unsafe fn two_strips<I: Isa>(
    [top, bottom]: [Strip; 2],
    rights: &[*const Row<f32>],
    add: bool,
    ahead: &mut Ahead,
) {
    /// The lines that are fetched ahead in each run.
    const LINES: usize = 8;
    for left in [0, 2] {
        let mut wanted = ahead.take(rights.len() * LINES * LINE);
        unsafe {
            begin!(add, 0: top.sums, left; 1: top.sums, left + 1; 2: bottom.sums, left; 3: bottom.sums, left + 1);
            for ((right, upper), lower) in rights.iter().zip(top.offsets).zip(bottom.offsets) {
                load!(4, top.words.add(*upper), top.pitch);
                load!(6, right.byte_add(left * LINE), PITCH);
                dot!(I, "tmm0, tmm4, tmm6");
                load!(7, right.byte_add((left + 1) * LINE), PITCH);
                dot!(I, "tmm1, tmm4, tmm7");
                load!(5, bottom.words.add(*lower), bottom.pitch);
                dot!(I, "tmm2, tmm5, tmm6");
                dot!(I, "tmm3, tmm5, tmm7");
                if let Some(wanted) = &mut wanted {
                    (0..LINES).for_each(|line| fetch(*wanted + line * LINE));
                    *wanted += LINES * LINE;
                }
            }
            end!(0: top.sums, left; 1: top.sums, left + 1; 2: bottom.sums, left; 3: bottom.sums, left + 1);
        }
    }
}

#[inline(always)]
unsafe fn one_strip<I: Isa>(strip: Strip, rights: &[*const Row<f32>], add: bool) {
    let Strip { words, pitch, offsets, sums } = strip;
    unsafe {
        begin!(add, 0: sums, 0; 1: sums, 1; 2: sums, 2; 3: sums, 3);
        for (right, offset) in rights.iter().zip(offsets) {
            load!(4, words.add(*offset), pitch);
            load!(6, *right, PITCH);
            dot!(I, "tmm0, tmm4, tmm6");
            load!(7, right.byte_add(LINE), PITCH);
            dot!(I, "tmm1, tmm4, tmm7");
            load!(5, right.byte_add(2 * LINE), PITCH);
            dot!(I, "tmm2, tmm4, tmm5");
            load!(6, right.byte_add(3 * LINE), PITCH);
            dot!(I, "tmm3, tmm4, tmm6");
        }
        end!(0: sums, 0; 1: sums, 1; 2: sums, 2; 3: sums, 3);
    }
}
