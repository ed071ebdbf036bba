//! Stands in for `amx.rs` on other processors.
#![allow(unsafe_code)]

use super::ahead::Ahead;
use super::isa::Isa;
use super::multiply::{Left, Product};
use super::planes::Row;

#[derive(Clone, Copy)]
pub enum Amx {}

impl Amx {
    pub const STEPS: usize = 1;

    pub unsafe fn multiply<I: Isa, const STRIDE: usize>(
        self,
        _: I,
        _: Left<I::Element, STRIDE>,
        _: &[Row<f32>],
        _: Product,
        _: &mut Ahead,
    ) {
        match self {}
    }
}
