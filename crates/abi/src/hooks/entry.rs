//! The first instructions of an exported function: the part of the hooks that depends on the CPU.
//!
//! Rust cannot name a function's return address, so on x86-64 a few instructions do that. They also
//! spare each function a copy of the code that gathers its arguments.

/// Exports `$name`, which is `$plain` unless the tools are watching.
#[cfg(target_arch = "x86_64")]
#[macro_export]
macro_rules! export {
    ($name:ident($($argument:ident: $type:ty),*) = $plain:path, $function:expr) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            // A call passes nothing in r10 and r11.
            ::std::arch::naked_asm!(
                "cmp byte ptr [rip + {watching}], 0",
                "je {plain}",
                "mov r10d, {function}",
                "lea r11, [rip + {plain}]",
                "jmp {trampoline}",
                watching = sym $crate::hooks::WATCHING,
                plain = sym $plain,
                function = const $function.to_bits(),
                trampoline = sym $crate::hooks::trampoline,
            )
        }
    };
}

/// The portable form. The tools find the caller by unwinding.
#[cfg(not(target_arch = "x86_64"))]
#[macro_export]
macro_rules! export {
    ($name:ident($($argument:ident: $type:ty),*) = $plain:path, $function:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> i32 {
            use $crate::hooks::{Arguments, Frame, WATCHING, observe};
            if !WATCHING.load(::std::sync::atomic::Ordering::Relaxed) {
                return unsafe { $plain($($argument),*) };
            }
            let (given, mut words): (&[usize], _) = (&[$($argument as usize),*], Arguments::default());
            words[..given.len()].copy_from_slice(given);
            let frame = Frame { return_slot: ::std::ptr::null() };
            let plain = |words: &Arguments| {
                let &[$($argument,)* ..] = words;
                unsafe { $plain($($argument as _),*) }
            };
            unsafe { observe($function, &mut words, frame, plain) }
        }
    };
}

#[cfg(target_arch = "x86_64")]
pub use x86_64::trampoline;

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use std::ffi::c_int;

    use crate::hooks::{Arguments, Frame, Function, observe};

    const IN_REGISTERS: usize = 6;

    type Word = usize;
    /// Every argument is an integer or a pointer, and the caller pops those on the stack. So any
    /// entry point can be called as this type: it ignores what it does not expect.
    #[rustfmt::skip]
    type Plain = unsafe extern "C" fn(
        Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word,
    ) -> c_int;

    /// Stores the argument registers below the return address, and calls [`gather`].
    ///
    /// # Safety
    /// Only [`export`](crate::export) jumps here.
    #[unsafe(naked)]
    pub unsafe extern "C" fn trampoline() {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "sub rsp, 56",
            ".cfi_adjust_cfa_offset 56",
            "mov [rsp + 8], rdi",
            "mov [rsp + 16], rsi",
            "mov [rsp + 24], rdx",
            "mov [rsp + 32], rcx",
            "mov [rsp + 40], r8",
            "mov [rsp + 48], r9",
            "lea rdi, [rsp + 8]",
            "mov esi, r10d",
            "mov rdx, r11",
            "call {gather}",
            "add rsp, 56",
            ".cfi_adjust_cfa_offset -56",
            "ret",
            ".cfi_endproc",
            gather = sym gather,
        )
    }

    /// `words` has the six register arguments, the return address, and the other arguments.
    unsafe extern "C" fn gather(words: *const Word, function: Function, plain: Plain) -> c_int {
        // SAFETY: the trampoline laid the words out so, and the program passed that many.
        unsafe {
            let mut arguments: Arguments = std::array::from_fn(|index| match index {
                ..IN_REGISTERS => words.add(index).read(),
                _ if index < function.arguments() => words.add(index + 1).read(),
                _ => 0,
            });
            let return_slot = words.add(IN_REGISTERS);
            let plain = |&[a, b, c, d, e, f, g, h, i, j, k, l, m]: &Arguments| {
                plain(a, b, c, d, e, f, g, h, i, j, k, l, m)
            };
            observe(function, &mut arguments, Frame { return_slot }, plain)
        }
    }
}
