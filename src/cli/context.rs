//! What every command is given.

use anyhow::Result;
use onecycle::kernels::Compute;
use onecycle::run::Hardware;

use super::interrupt::Interrupt;
use super::terminal::Terminal;

pub struct Context {
    pub json: bool,
    pub hardware: Hardware,
    pub terminal: Terminal,
    pub interrupt: Interrupt,
}

impl Context {
    pub fn compute(&self) -> Result<Compute> {
        Compute::announced(self.hardware.options(), &self.terminal)
    }
}
