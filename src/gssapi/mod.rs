//! A safe client's view of MIT's GSSAPI library, for Kerberos.
//!
//! The library is loaded when it is first needed, so that building needs no headers, and a program
//! that never uses Kerberos runs without it. Each handle has one owner, which releases it, and
//! stays on its thread. The library keeps none of the buffers that it is lent, and only reads them,
//! except `gss_unwrap`, which gets a copy.
#![allow(unsafe_code)]

mod exit;
mod library;

use std::ffi::{CStr, CString};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::slice;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

pub(crate) use library::Library;
use library::{Buffer, Handle, Oid, OidSet, Pair, PairSet};

/// Object identifiers in DER, under 1.2.840.113554.1.2.
const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
const SERVICE_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04";

const INITIATE: i32 = 1;
/// Mutual authentication, sequence numbers and integrity.
const CONTEXT_FLAGS: u32 = 2 | 8 | 32;
const CONTINUE_NEEDED: u32 = 1;
const ERROR_BITS: u32 = 0xffff_0000;
const KDC_UNREACHABLE: i32 = -1_765_328_228;
const NO_CACHE: i32 = -1_765_328_189;

pub(crate) struct Failure {
    pub message: String,
    minor: u32,
}

impl Failure {
    pub fn is_kdc_unreachable(&self) -> bool {
        self.minor as i32 == KDC_UNREACHABLE
    }

    /// With a keytab, this is how the library says that the principal is not in it.
    pub fn is_cache_missing(&self) -> bool {
        self.minor as i32 == NO_CACHE
    }
}

/// Where a credential's tickets come from.
#[derive(Clone, Copy)]
pub(crate) enum Store<'a> {
    /// The keys in a file, with a cache for the tickets that they get.
    Keytab(&'a Path, &'a MemoryCache),
    /// A cache by its name, or the default one.
    Cache(Option<&'a str>),
}

/// A ticket cache in this process's memory, destroyed when it is dropped.
pub(crate) struct MemoryCache {
    library: &'static Library,
    name: CString,
}

impl MemoryCache {
    pub fn new(library: &'static Library) -> Self {
        // Relaxed: only distinct numbers are needed.
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        // The address keeps two versions of this crate in one program apart.
        let name = format!("MEMORY:batchwright-{:p}-{number}", &NEXT);
        let name = CString::new(name).expect("the name has no NUL");
        Self { library, name }
    }
}

impl Drop for MemoryCache {
    fn drop(&mut self) {
        let (library, mut cache) = (self.library, null_mut());
        with_krb5_context(library, |context| {
            // SAFETY: the context is live, and the name ends in a NUL.
            if unsafe { library.krb5_cc_resolve(context, self.name.as_ptr(), &mut cache) } == 0 {
                // SAFETY: both handles are live, and this releases the cache's.
                unsafe { library.krb5_cc_destroy(context, cache) };
            }
        });
    }
}

/// How a service on a host becomes a principal.
#[derive(Clone, Copy)]
pub(crate) enum Naming {
    /// With the host as it is given.
    AsGiven,
    /// With the host as `krb5.conf` has it rewritten: by default, to its name in reverse DNS.
    Canonical,
}

/// The right to ask for tickets as one principal.
pub(crate) struct Credential {
    library: &'static Library,
    handle: Handle,
    life: Duration,
}

impl Credential {
    /// With a keytab this may ask the KDC, and so block.
    pub fn acquire(
        library: &'static Library,
        principal: Option<&str>,
        store: Store<'_>,
    ) -> Result<Self, Failure> {
        let name = principal.map(|text| Name::import(library, text, PRINCIPAL_NAME));
        let name = name.transpose()?;
        let settings = match store {
            Store::Keytab(path, cache) => {
                // Without the type, a colon in the path would be taken to end one.
                let keytab = [b"FILE:", path.as_os_str().as_encoded_bytes()].concat();
                vec![
                    (c"client_keytab", c_text(keytab)?),
                    (c"ccache", cache.name.clone()),
                ]
            }
            Store::Cache(Some(name)) => vec![(c"ccache", c_text(name.into())?)],
            Store::Cache(None) => Vec::new(),
        };
        let pairs = Vec::from_iter(settings.iter().map(|(key, value)| Pair {
            key: key.as_ptr(),
            value: value.as_ptr(),
        }));
        let store = PairSet {
            count: pairs.len() as u32,
            elements: pairs.as_ptr(),
        };
        let kerberos = oid(KERBEROS);
        let mechanisms = OidSet {
            count: 1,
            elements: &kerberos,
        };
        let (mut minor, mut handle, mut life) = (0, null_mut(), 0);
        // SAFETY: the name is live or null, and all that the two sets point to outlives the call.
        let major = unsafe {
            library.gss_acquire_cred_from(
                &mut minor,
                name.as_ref().map_or(null_mut(), |name| name.handle),
                0,
                &mechanisms,
                INITIATE,
                (!pairs.is_empty()).then_some(&store),
                &mut handle,
                null_mut(),
                &mut life,
            )
        };
        check(library, major, minor)?;
        let life = Duration::from_secs(life.into());
        Ok(Self {
            library,
            handle,
            life,
        })
    }

    /// How long its ticket had left when it was acquired.
    pub fn life(&self) -> Duration {
        self.life
    }
}

impl Drop for Credential {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        unsafe { self.library.gss_release_cred(&mut 0, &mut self.handle) };
    }
}

/// One authentication with one service.
pub(crate) struct Context {
    credential: Credential,
    target: Name,
    /// Null until the first step.
    handle: Handle,
    is_established: bool,
}

impl Context {
    pub fn new(
        credential: Credential,
        service: &str,
        host: &str,
        naming: Naming,
    ) -> Result<Self, Failure> {
        let library = credential.library;
        let target = match naming {
            Naming::AsGiven => {
                let host = host.trim_end_matches('.').to_ascii_lowercase();
                let realm = realm_of(library, &c_text(host.clone().into())?);
                let [service, host, realm] = [service, &host, &realm].map(escaped);
                Name::import(
                    library,
                    &format!("{service}/{host}@{realm}"),
                    PRINCIPAL_NAME,
                )
            }
            Naming::Canonical => Name::import(library, &format!("{service}@{host}"), SERVICE_NAME),
        };
        Ok(Self {
            target: target?,
            credential,
            handle: null_mut(),
            is_established: false,
        })
    }

    /// Takes the service's token, and returns ours. The first step takes none, and may ask the KDC.
    pub fn step(&mut self, token: &[u8]) -> Result<Vec<u8>, Failure> {
        let library = self.credential.library;
        let (major, output) = with_output(library, |minor, output| {
            // SAFETY: the credential and the name are live, and the context is live or null.
            unsafe {
                library.gss_init_sec_context(
                    minor,
                    self.credential.handle,
                    &mut self.handle,
                    self.target.handle,
                    &oid(KERBEROS),
                    CONTEXT_FLAGS,
                    0,
                    null_mut(),
                    &lend(token),
                    null_mut(),
                    output,
                    null_mut(),
                    null_mut(),
                )
            }
        })?;
        self.is_established = major & CONTINUE_NEEDED == 0;
        Ok(output)
    }

    pub fn is_established(&self) -> bool {
        self.is_established
    }

    /// Signs `message`, without encrypting it.
    pub fn wrap(&mut self, message: &[u8]) -> Result<Vec<u8>, Failure> {
        let library = self.credential.library;
        let wrapped = with_output(library, |minor, output| {
            // SAFETY: the context is live, or null, which the library refuses.
            unsafe {
                library.gss_wrap(minor, self.handle, 0, 0, &lend(message), null_mut(), output)
            }
        });
        wrapped.map(|(_, output)| output)
    }

    /// Checks the service's signature on `token`, and returns its message.
    pub fn unwrap(&mut self, token: &[u8]) -> Result<Vec<u8>, Failure> {
        let library = self.credential.library;
        // The library may turn a token's bytes round in place, so it gets a copy that it can write.
        let mut token = token.to_vec();
        let input = Buffer {
            len: token.len(),
            bytes: token.as_mut_ptr(),
        };
        let message = with_output(library, |minor, output| {
            // SAFETY: the context is live, or null, which the library refuses. It may write the input.
            unsafe {
                library.gss_unwrap(minor, self.handle, &input, output, null_mut(), null_mut())
            }
        });
        message.map(|(_, output)| output)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let library = self.credential.library;
        if !self.handle.is_null() {
            // SAFETY: the handle is live, and is not used again.
            unsafe { library.gss_delete_sec_context(&mut 0, &mut self.handle, null_mut()) };
        }
    }
}

struct Name {
    library: &'static Library,
    handle: Handle,
}

impl Name {
    fn import(library: &'static Library, text: &str, kind: &'static [u8]) -> Result<Self, Failure> {
        let (mut minor, mut handle) = (0, null_mut());
        let text = lend(text.as_bytes());
        // SAFETY: the text and the identifier outlive the call.
        let major = unsafe { library.gss_import_name(&mut minor, &text, &oid(kind), &mut handle) };
        check(library, major, minor)?;
        Ok(Self { library, handle })
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        unsafe { self.library.gss_release_name(&mut 0, &mut self.handle) };
    }
}

/// Keeps text to one part of a principal.
fn escaped(part: &str) -> String {
    (part.replace('\\', "\\\\").replace('/', "\\/")).replace('@', "\\@")
}

/// The realm that `krb5.conf` gives a host. If it gives none this is empty, and the KDC is asked.
fn realm_of(library: &Library, host: &CStr) -> String {
    let mut realm = String::new();
    with_krb5_context(library, |context| {
        let mut list = null();
        // SAFETY: the context is live, and the host ends in a NUL.
        if unsafe { library.krb5_get_host_realm(context, host.as_ptr(), &mut list) } != 0 {
            return;
        }
        // SAFETY: the call has succeeded, so this is a list that ends with a null.
        let first = unsafe { *list };
        if !first.is_null() {
            // SAFETY: each entry ends in a NUL, and lives until the list is freed.
            realm = unsafe { CStr::from_ptr(first) }
                .to_string_lossy()
                .into_owned();
        }
        // SAFETY: the list is the library's, and is not used again.
        unsafe { library.krb5_free_host_realm(context, list) };
    });
    realm
}

/// Does nothing if the library cannot make a context.
fn with_krb5_context(library: &Library, work: impl FnOnce(Handle)) {
    let mut context = null_mut();
    // SAFETY: it only writes the handle.
    if unsafe { library.krb5_init_context(&mut context) } == 0 {
        work(context);
        // SAFETY: the context is live, and is not used again.
        unsafe { library.krb5_free_context(context) };
    }
}

fn oid(der: &'static [u8]) -> Oid {
    Oid {
        len: der.len() as u32,
        bytes: der.as_ptr(),
    }
}

fn lend(bytes: &[u8]) -> Buffer {
    Buffer {
        len: bytes.len(),
        bytes: bytes.as_ptr(),
    }
}

fn c_text(bytes: Vec<u8>) -> Result<CString, Failure> {
    CString::new(bytes).map_err(|_| Failure {
        message: "a name holds a NUL character".into(),
        minor: 0,
    })
}

/// Makes a call that fills a buffer. Returns its major status and the bytes.
fn with_output(
    library: &Library,
    call: impl FnOnce(&mut u32, &mut Buffer) -> u32,
) -> Result<(u32, Vec<u8>), Failure> {
    let (mut major, mut minor) = (0, 0);
    let output = collect(library, |output| major = call(&mut minor, output));
    check(library, major, minor).map(|()| (major, output))
}

/// Copies and releases what the library puts in a buffer. `fill` must leave the filling to it.
fn collect(library: &Library, fill: impl FnOnce(&mut Buffer)) -> Vec<u8> {
    let mut buffer = Buffer {
        len: 0,
        bytes: null(),
    };
    fill(&mut buffer);
    if buffer.bytes.is_null() {
        return Vec::new();
    }
    // SAFETY: the library has allocated and written this many bytes there.
    let bytes = unsafe { slice::from_raw_parts(buffer.bytes, buffer.len) }.to_vec();
    // SAFETY: the buffer is the library's, and is not used again.
    unsafe { library.gss_release_buffer(&mut 0, &mut buffer) };
    bytes
}

fn check(library: &Library, major: u32, minor: u32) -> Result<(), Failure> {
    if major & ERROR_BITS == 0 {
        return Ok(());
    }
    // The minor status is Kerberos's own, and says more.
    let (status, kind) = if minor == 0 { (major, 1) } else { (minor, 2) };
    let text = collect(library, |text| {
        // SAFETY: a null mechanism stands for the default one.
        unsafe { library.gss_display_status(&mut 0, status, kind, null(), &mut 0, text) };
    });
    let message = String::from_utf8_lossy(&text).into_owned();
    Err(Failure { message, minor })
}
