//! The library's C interface, as `gssapi.h`, `gssapi_ext.h` and `krb5.h` declare it.

use std::ffi::{c_char, c_int, c_void};
use std::sync::LazyLock;

use super::exit;

const FILE_NAME: &str = "libgssapi_krb5.so.2";

/// A name, credential, context or cache: a pointer that only the library looks behind.
pub(super) type Handle = *mut c_void;

#[repr(C)]
pub(super) struct Buffer {
    pub len: usize,
    pub bytes: *const u8,
}

#[repr(C)]
pub(super) struct Oid {
    pub len: u32,
    pub bytes: *const u8,
}

#[repr(C)]
pub(super) struct OidSet {
    pub count: usize,
    pub elements: *const Oid,
}

#[repr(C)]
pub(super) struct Pair {
    pub key: *const c_char,
    pub value: *const c_char,
}

#[repr(C)]
pub(super) struct PairSet {
    pub count: u32,
    pub elements: *const Pair,
}

macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        /// The loaded library. It is never unloaded, so its functions stay in memory.
        pub(crate) struct Library {
            $($name: unsafe extern "C" fn($($argument: $type),*) $(-> $result)?,)*
            _file: libloading::Library,
        }

        impl Library {
            $(
                #[allow(clippy::too_many_arguments, reason = "they are the C function's")]
                pub(super) unsafe fn $name(&self, $($argument: $type),*) $(-> $result)? {
                    let _inside = exit::enter();
                    // SAFETY: the caller keeps the C function's rules.
                    unsafe { (self.$name)($($argument),*) }
                }
            )*

            fn open() -> Result<Self, libloading::Error> {
                // SAFETY: the library's initialisers set up only its own state.
                let file = unsafe { libloading::Library::new(FILE_NAME) }?;
                exit::wait_for_calls();
                Ok(Self {
                    // SAFETY: each field has the type that the headers give the function.
                    $($name: *unsafe { file.get(stringify!($name)) }?,)*
                    _file: file,
                })
            }
        }
    };
}

functions! {
    gss_import_name(minor: &mut u32, text: &Buffer, kind: &Oid, name: &mut Handle) -> u32;
    gss_release_name(minor: &mut u32, name: &mut Handle) -> u32;
    gss_acquire_cred_from(
        minor: &mut u32, name: Handle, life_wanted: u32, mechanisms: &OidSet, usage: c_int,
        store: Option<&PairSet>, credential: &mut Handle, actual_mechanisms: *mut Handle, life: &mut u32
    ) -> u32;
    gss_release_cred(minor: &mut u32, credential: &mut Handle) -> u32;
    gss_init_sec_context(
        minor: &mut u32, credential: Handle, context: &mut Handle, target: Handle, mechanism: &Oid,
        flags_wanted: u32, life_wanted: u32, bindings: Handle, input: &Buffer,
        actual_mechanism: *mut Handle, output: &mut Buffer, flags: *mut u32, life: *mut u32
    ) -> u32;
    gss_delete_sec_context(minor: &mut u32, context: &mut Handle, output: *mut Buffer) -> u32;
    gss_wrap(
        minor: &mut u32, context: Handle, encrypt: c_int, quality: u32, input: &Buffer,
        encrypted: *mut c_int, output: &mut Buffer
    ) -> u32;
    gss_unwrap(
        minor: &mut u32, context: Handle, input: &Buffer, output: &mut Buffer,
        encrypted: *mut c_int, quality: *mut u32
    ) -> u32;
    gss_display_status(
        minor: &mut u32, status: u32, kind: c_int, mechanism: *const Oid, more: &mut u32, text: &mut Buffer
    ) -> u32;
    gss_release_buffer(minor: &mut u32, buffer: &mut Buffer) -> u32;
    // From libkrb5, which the library brings with it.
    krb5_init_context(context: &mut Handle) -> i32;
    krb5_free_context(context: Handle);
    krb5_cc_resolve(context: Handle, name: *const c_char, cache: &mut Handle) -> i32;
    krb5_cc_destroy(context: Handle, cache: Handle) -> i32;
    krb5_get_host_realm(context: Handle, host: *const c_char, realms: &mut *const *const c_char) -> i32;
    krb5_free_host_realm(context: Handle, realms: *const *const c_char) -> i32;
}

impl Library {
    pub(crate) fn load() -> Result<&'static Self, String> {
        static LOADED: LazyLock<Result<Library, libloading::Error>> = LazyLock::new(Library::open);
        LOADED
            .as_ref()
            .map_err(|error| match std::error::Error::source(error) {
                Some(cause) => cause.to_string(),
                None => error.to_string(),
            })
    }
}
