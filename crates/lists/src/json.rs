//! JSON values that know their line.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::ListError;

/// A value within a document whose syntax has been checked. It is decoded only when asked.
#[derive(Clone, Copy)]
pub(crate) struct Json<'a> {
    document: &'a str,
    raw: &'a str,
}

pub(crate) type Object<'a> = BTreeMap<String, Json<'a>>;

impl<'a> Json<'a> {
    /// `None` if the text does not set out to be JSON.
    pub(crate) fn detect(document: &'a str) -> Result<Option<Self>, ListError> {
        if !document.trim_start().starts_with(['{', '[']) {
            return Ok(None);
        }
        let raw: &RawValue = serde_json::from_str(document).map_err(|error| {
            let text = error.to_string();
            let problem = match text.split(" at line ").next() {
                Some(problem) if !error.is_eof() => {
                    format!("not valid JSON at column {}: {problem}", error.column())
                }
                _ => "the JSON is cut off; restore the whole file".to_owned(),
            };
            ListError::at(error.line(), problem)
        })?;
        Ok(Some(Self { document, raw: raw.get() }))
    }

    pub(crate) fn error(self, problem: impl AsRef<str>) -> ListError {
        let offset = self.raw.as_ptr().addr() - self.document.as_ptr().addr();
        ListError::at(self.document[..offset].matches('\n').count() + 1, problem)
    }

    pub(crate) fn object(self) -> Option<Object<'a>> {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(self.raw).ok()?;
        Some(members.into_iter().map(|(key, value)| (key, self.child(value))).collect())
    }

    pub(crate) fn array(self) -> Option<Vec<Self>> {
        let elements: Vec<&RawValue> = serde_json::from_str(self.raw).ok()?;
        Some(elements.into_iter().map(|element| self.child(element)).collect())
    }

    pub(crate) fn string(self) -> Option<String> {
        serde_json::from_str(self.raw).ok()
    }

    pub(crate) fn is_object(self) -> bool {
        self.raw.starts_with('{')
    }

    pub(crate) fn is_true(self) -> bool {
        self.raw == "true"
    }

    pub(crate) fn is_null(self) -> bool {
        self.raw == "null"
    }

    fn child(self, raw: &'a RawValue) -> Self {
        Self { raw: raw.get(), ..self }
    }
}

/// A member that counts only if it is a string.
pub(crate) fn string_member(object: &Object<'_>, key: &str) -> Option<String> {
    object.get(key)?.string()
}

/// A member that must be an object if it is there at all.
pub(crate) fn object_member<'a>(object: &Object<'a>, key: &str) -> Result<Object<'a>, ListError> {
    match object.get(key).filter(|value| !value.is_null()) {
        Some(value) if value.array().is_some_and(|array| array.is_empty()) => Ok(Object::new()),
        Some(value) => value.object().ok_or_else(|| value.error(format!("\"{key}\" must be an object"))),
        None => Ok(Object::new()),
    }
}
