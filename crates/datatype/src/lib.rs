//! Type trees, their normal form, and the pack and reduction kernels.
