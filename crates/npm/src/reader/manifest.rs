//! The fields of one version's manifest.
//!
//! Each field is cleared when its value begins, so the last of two equal keys counts.

use std::mem::take;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use npmtail_core::filters::construct::{Signs, is_framework, is_keyword};
use npmtail_core::names::MAX_NAME_BYTES;
use npmtail_core::packument::Version;

use super::scanner::{Kind, Visitor};
use super::text::Text;

const MAX_URL_BYTES: usize = 4096;
const MAX_HASH_BYTES: usize = 1024;
const MAX_PUBLISHER_BYTES: usize = 256;
const MAX_MESSAGE_BYTES: usize = 2048;
const MAX_LICENSE_BYTES: usize = 512;
const MAX_LICENSES: usize = 16;

/// A number tells apart fields that are read alike, and indexes their array in [`Manifest`].
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Root,
    Name,
    Version,
    Dist,
    Tarball,
    Integrity,
    Shasum,
    Attestations,
    Provenance,
    User,
    Publisher,
    Scripts,
    InstallScript(u8),
    InstallFlag(u8),
    Deprecated,
    Licenses(u8),
    License(u8),
    LicenseLabel(u8),
    Jsii,
    Keywords,
    Keyword,
    Dependencies(u8),
}

#[derive(Default)]
pub(super) struct Manifest {
    detect_constructs: bool,
    /// Within a packument the key comes from `versions`, and the manifest's own `version` is ignored.
    standalone: bool,
    version: Version,
    install_scripts: [bool; 3],
    install_flags: [bool; 2],
    /// From `license` and from `licenses`.
    licenses: [Vec<String>; 2],
    /// The `type` and the `name` of the licence object being read.
    license_labels: [Option<String>; 2],
    signs: Signs,
    named_as_framework: bool,
    depends_on_framework: [bool; 3],
}

impl Manifest {
    pub(super) fn new(detect_constructs: bool) -> Self {
        Self { detect_constructs, ..Self::default() }
    }

    pub(super) fn standalone() -> Self {
        Self { standalone: true, ..Self::new(true) }
    }

    /// The version that was read. This is then ready for the next.
    pub(super) fn take(&mut self) -> Version {
        let mut version = take(&mut self.version);
        version.install_scripts =
            take(&mut self.install_scripts).contains(&true) | take(&mut self.install_flags).contains(&true);
        version.license =
            self.licenses.iter_mut().find(|list| !list.is_empty()).and_then(|list| match list.len() {
                1 => list.pop(),
                _ => Some(format!("({})", list.join(" OR "))),
            });
        self.licenses.iter_mut().for_each(Vec::clear);
        let framework =
            take(&mut self.named_as_framework) | take(&mut self.depends_on_framework).contains(&true);
        version.construct = Signs { framework, ..take(&mut self.signs) }.is_construct();
        if !version.construct {
            version.own_name = None;
        }
        version
    }

    fn root_member(&self, key: &[u8]) -> Option<Field> {
        Some(match key {
            b"dist" => Field::Dist,
            b"_npmUser" => Field::User,
            b"scripts" => Field::Scripts,
            b"hasInstallScript" => Field::InstallFlag(0),
            b"gypfile" => Field::InstallFlag(1),
            b"deprecated" => Field::Deprecated,
            b"license" => Field::Licenses(0),
            b"licenses" => Field::Licenses(1),
            _ if !self.detect_constructs => return None,
            b"version" if self.standalone => Field::Version,
            b"name" => Field::Name,
            b"jsii" => Field::Jsii,
            b"keywords" => Field::Keywords,
            b"dependencies" => Field::Dependencies(0),
            b"devDependencies" => Field::Dependencies(1),
            b"peerDependencies" => Field::Dependencies(2),
            _ => return None,
        })
    }

    fn add_license(&mut self, source: u8, license: Option<String>) {
        let list = &mut self.licenses[usize::from(source)];
        if list.len() < MAX_LICENSES {
            list.extend(license);
        }
    }
}

/// A construct library has the key `jsii`, whether spelt out or with escapes.
pub(super) fn may_be_construct(manifest: &[u8]) -> bool {
    static SIGNS: LazyLock<[Finder<'_>; 2]> = LazyLock::new(|| [Finder::new("jsii"), Finder::new("\\u00")]);
    SIGNS.iter().any(|sign| sign.find(manifest).is_some())
}

impl Visitor for Manifest {
    type Node = Field;
    const ROOT: Field = Field::Root;

    fn member(&mut self, object: Field, key: Text<'_>) -> Option<Field> {
        if let Field::Dependencies(which) = object {
            self.depends_on_framework[usize::from(which)] |= is_framework(&key.decoded());
            return None;
        }
        Some(match (object, &*key.bytes()) {
            (Field::Root, key) => return self.root_member(key),
            (Field::Dist, b"tarball") => Field::Tarball,
            (Field::Dist, b"integrity") => Field::Integrity,
            (Field::Dist, b"shasum") => Field::Shasum,
            (Field::Dist, b"attestations") => Field::Attestations,
            (Field::Attestations, b"provenance") => Field::Provenance,
            (Field::User, b"name") => Field::Publisher,
            (Field::Scripts, b"preinstall") => Field::InstallScript(0),
            (Field::Scripts, b"install") => Field::InstallScript(1),
            (Field::Scripts, b"postinstall") => Field::InstallScript(2),
            (Field::Licenses(_) | Field::License(_), b"type") => Field::LicenseLabel(0),
            (Field::Licenses(_) | Field::License(_), b"name") => Field::LicenseLabel(1),
            _ => return None,
        })
    }

    fn element(&self, array: Field) -> Option<Field> {
        match array {
            Field::Licenses(source) => Some(Field::License(source)),
            Field::Keywords => Some(Field::Keyword),
            _ => None,
        }
    }

    fn begin(&mut self, field: Field, kind: Kind) -> bool {
        let version = &mut self.version;
        match field {
            Field::Root | Field::License(_) | Field::Keyword => {}
            Field::Name => (version.own_name, self.named_as_framework) = (None, false),
            Field::Version => version.key.clear(),
            Field::Dist => {
                (version.tarball, version.integrity, version.shasum) = (None, None, None);
                version.provenance = false;
            }
            Field::Tarball => version.tarball = None,
            Field::Integrity => version.integrity = None,
            Field::Shasum => version.shasum = None,
            Field::Attestations => version.provenance = false,
            Field::Provenance => version.provenance = !matches!(kind, Kind::Null | Kind::False),
            Field::User | Field::Publisher => version.publisher = None,
            Field::Scripts => self.install_scripts = [false; 3],
            Field::InstallScript(which) => self.install_scripts[usize::from(which)] = false,
            Field::InstallFlag(which) => self.install_flags[usize::from(which)] = kind == Kind::True,
            Field::Deprecated => version.deprecated = (kind == Kind::True).then(String::new),
            Field::Licenses(source) => self.licenses[usize::from(source)].clear(),
            Field::LicenseLabel(which) => self.license_labels[usize::from(which)] = None,
            Field::Jsii => self.signs.jsii = kind != Kind::Null,
            Field::Keywords => {
                self.signs.keyword = false;
                self.signs.odd_keywords = !matches!(kind, Kind::Array | Kind::Null);
            }
            Field::Dependencies(which) => self.depends_on_framework[usize::from(which)] = false,
        }
        match field {
            Field::Root | Field::Dist | Field::Attestations | Field::User | Field::Scripts => {
                kind == Kind::Object
            }
            Field::Dependencies(_) => kind == Kind::Object,
            Field::Keywords => kind == Kind::Array,
            Field::Licenses(_) => true,
            Field::License(_) => kind != Kind::Array,
            Field::Provenance | Field::InstallFlag(_) | Field::Jsii => false,
            _ => kind == Kind::String,
        }
    }

    fn string(&mut self, field: Field, text: Text<'_>) {
        let version = &mut self.version;
        let license = || Some(text.shortened(MAX_LICENSE_BYTES)).filter(|license| !license.trim().is_empty());
        match field {
            Field::Name => {
                self.named_as_framework = is_framework(&text.decoded());
                version.own_name = text.whole(MAX_NAME_BYTES);
            }
            Field::Version => version.key = text.version_key().into_owned(),
            Field::Tarball => version.tarball = text.whole(MAX_URL_BYTES),
            Field::Integrity => version.integrity = text.whole(MAX_HASH_BYTES),
            Field::Shasum => version.shasum = text.whole(MAX_HASH_BYTES),
            Field::Publisher => version.publisher = text.whole(MAX_PUBLISHER_BYTES),
            Field::InstallScript(which) => self.install_scripts[usize::from(which)] = !text.is_empty(),
            Field::Deprecated => {
                version.deprecated = (!text.is_empty()).then(|| text.shortened(MAX_MESSAGE_BYTES))
            }
            Field::Licenses(source) | Field::License(source) => self.add_license(source, license()),
            Field::LicenseLabel(which) => self.license_labels[usize::from(which)] = license(),
            Field::Keyword => self.signs.keyword |= is_keyword(&text.decoded()),
            _ => {}
        }
    }

    fn end(&mut self, field: Field) {
        if let Field::Licenses(source) | Field::License(source) = field {
            let [kind, name] = take(&mut self.license_labels);
            self.add_license(source, kind.or(name));
        }
    }
}
