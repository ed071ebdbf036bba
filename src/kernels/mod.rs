//! The body's arithmetic, behind one trait.
