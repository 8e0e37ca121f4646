//! Finds where the shape of one kind of message differs from its reference: changed types, and missing, extra or
//! miscased keys.

use std::sync::Arc;

use super::{
    game_checks_trait::{DiffTolerance, GameChecks},
    quotable_records::Example,
    scrubbed_quotes::Quoter,
    shapes_by_message::MessageShape,
    value_shape::{FieldShape, ShapeStep, ValueShape},
};
use crate::model::{Finding, FindingDetail, JsonRef, JsonType, RuleId, text};

/// How many columns of a value a finding quotes.
pub(super) const MAX_QUOTED_COLUMNS: usize = 100;

/// A shorter key is close to too many others for a suggestion to be of use.
const MIN_KEY_LENGTH_FOR_SUGGESTION: usize = 4;

/// Walks the reference's shape and the source's shape of one message together.
pub(super) struct MessageDiff<'a, 'q> {
    /// The reference's message.
    message: &'a MessageShape,
    game_checks: Option<&'a dyn GameChecks>,
    reports_extra_keys: bool,
    quoter: &'a mut Quoter<'q>,
    /// The path of the values that are being compared.
    path: Vec<ShapeStep>,
    findings: Vec<Finding>,
}

impl<'a, 'q> MessageDiff<'a, 'q> {
    pub(super) fn new(
        reference: &'a MessageShape,
        game_checks: Option<&'a dyn GameChecks>,
        reports_extra_keys: bool,
        quoter: &'a mut Quoter<'q>,
    ) -> Self {
        Self { message: reference, game_checks, reports_extra_keys, quoter, path: Vec::new(), findings: Vec::new() }
    }

    /// Returns a finding for each way in which `source` differs from the reference.
    pub(super) fn compare_with(mut self, source: &MessageShape) -> Vec<Finding> {
        self.compare_values(&self.message.body, &source.body);
        self.findings
    }

    /// How far the game lets values at the current path differ.
    fn tolerance(&self) -> DiffTolerance {
        let Some(game_checks) = self.game_checks else { return DiffTolerance::None };
        let path: Vec<&str> = self.path.iter().map(ShapeStep::as_str).collect();
        game_checks.tolerance(&self.message.protocol, &path)
    }

    /// Runs `compare` one step further down, unless the game ignores that path.
    fn descend(&mut self, step: ShapeStep, compare: impl FnOnce(&mut Self)) {
        self.path.push(step);
        if self.tolerance() != DiffTolerance::Ignored {
            compare(self);
        }
        self.path.pop();
    }

    fn compare_values(&mut self, reference: &ValueShape, source: &ValueShape) {
        // A reference that only ever had null here says nothing about the type.
        if reference.types().all(|json_type| json_type == JsonType::Null) {
            return;
        }
        self.compare_types(reference, source);
        if let (Some(expected), Some(found)) = (&reference.items, &source.items) {
            self.descend(ShapeStep::Items, |diff| diff.compare_values(expected, found));
        }

        if reference.object_count() == 0 || source.object_count() == 0 {
            return;
        }
        if reference.is_map == source.is_map {
            self.compare_objects(reference, source);
        } else {
            self.compare_objects(&as_map(reference), &as_map(source));
        }
    }

    fn compare_types(&mut self, reference: &ValueShape, source: &ValueShape) {
        let tolerance = self.tolerance();
        let wrong_types: Vec<JsonType> =
            source.types().filter(|&json_type| !is_type_allowed(json_type, reference, tolerance)).collect();
        let Some(&first_wrong) = wrong_types.first() else { return };

        let count = wrong_types.iter().map(|&json_type| source.tally(json_type).count).sum();
        let message = format!(
            "{} is {} where the reference has {}{}",
            self.describe_location(),
            describe_types(wrong_types.iter().copied()),
            describe_types(reference.types()),
            describe_share(count, source.count())
        );
        let evidence =
            [self.quote_typical("reference", reference), self.quote_of_type(FindingDetail::FOUND, source, first_wrong)];
        self.report(RuleId::TYPE_CHANGED, message, count, evidence);
    }

    fn compare_objects(&mut self, reference: &ValueShape, source: &ValueShape) {
        let mut extra_fields = source.fields_in_order();
        extra_fields.retain(|field| reference.field(&field.quoted_key).is_none());
        // In a list of one-key objects the key names an operation, and which ones come depends on the play.
        let keys_are_operations = self.path.last() == Some(&ShapeStep::Items)
            && !reference.has_other_than_one_key
            && !source.has_other_than_one_key
            && source.fields.len() > 1;

        for expected in reference.fields_in_order() {
            let found = source.field(&expected.quoted_key);
            let absences = source.object_count() - found.map_or(0, |found| found.count);
            let miscased = if absences > 0 { take_miscased(&mut extra_fields, &expected.name) } else { None };
            self.descend(ShapeStep::Field(expected.name.clone()), |diff| {
                if let Some(miscased) = miscased {
                    diff.report_key_case(expected, miscased, source);
                } else if absences > 0
                    && expected.is_required()
                    && !keys_are_operations
                    && !diff.tolerates_absence(found)
                {
                    diff.report_missing_key(expected, source, absences, &extra_fields);
                }
                if let Some(found) = found {
                    diff.compare_values(&expected.shape, &found.shape);
                }
            });
        }

        if self.reports_extra_keys && !keys_are_operations {
            for field in extra_fields {
                self.descend(ShapeStep::Field(field.name.clone()), |diff| diff.report_extra_key(field, source));
            }
        }
        if let (Some(expected), Some(found)) = (&reference.map_values, &source.map_values) {
            self.descend(reference.map_values_step(), |diff| diff.compare_values(expected, found));
        }
    }

    /// Whether the game lets some objects lack the current key. `found` is the source's field, if it ever has it.
    fn tolerates_absence(&self, found: Option<&FieldShape>) -> bool {
        match self.tolerance() {
            DiffTolerance::Optional => true,
            DiffTolerance::Situational => found.is_some(),
            _ => false,
        }
    }

    fn report_missing_key(
        &mut self,
        expected: &FieldShape,
        source: &ValueShape,
        absences: u64,
        extra_fields: &[&FieldShape],
    ) {
        let mut message =
            format!("{} is missing{}", self.describe_location(), describe_share(absences, source.object_count()));
        if expected.name.len() >= MIN_KEY_LENGTH_FOR_SUGGESTION
            && let Some(closest) =
                text::closest_match(&expected.name, extra_fields.iter().map(|field| field.name.as_str()))
        {
            message += &format!("; is {:?} meant for it?", self.quoter.key(closest));
        }

        let example = match source.field(&expected.quoted_key) {
            Some(found) => found.first_absence.as_ref(),
            None => source.first_object(),
        };
        let lacks_key = |value: JsonRef| value.json_type() == JsonType::Object && value.get(&expected.name).is_none();
        let object_path = &self.path[..self.path.len() - 1];
        let found = quote(self.quoter, FindingDetail::FOUND, example, object_path, &lacks_key);
        let evidence = [self.quote_typical("reference", &expected.shape), found];
        self.report(RuleId::MISSING_KEY, message, absences, evidence);
    }

    fn report_key_case(&mut self, expected: &FieldShape, found: &FieldShape, source: &ValueShape) {
        let message = format!(
            "{} is spelled {:?}{}",
            self.describe_location(),
            self.quoter.key(&found.name),
            describe_share(found.count, source.object_count())
        );

        let found_path = [&self.path[..self.path.len() - 1], &[ShapeStep::Field(found.name.clone())]].concat();
        let mut found_entry =
            quote(self.quoter, FindingDetail::FOUND, found.shape.first_example(), &found_path, &|_| true);
        found_entry.text.insert_str(0, &self.quoter.key(&format!("{}:", found.quoted_key)));
        let mut expected_entry = self.quote_typical("reference", &expected.shape);
        expected_entry.text.insert_str(0, &self.quoter.key(&format!("{}:", expected.quoted_key)));
        self.report(RuleId::KEY_CASE, message, found.count, [expected_entry, found_entry]);
    }

    fn report_extra_key(&mut self, found: &FieldShape, source: &ValueShape) {
        let share = describe_share(found.count, source.object_count());
        let message = format!("{} is not in the reference{share}", self.describe_location());
        let evidence = [self.quote_typical(FindingDetail::FOUND, &found.shape)];
        self.report(RuleId::EXTRA_KEY, message, found.count, evidence);
    }

    /// Words the current path, as in "/data/rank in the load/index response".
    fn describe_location(&self) -> String {
        let message = format!("the {} {}", self.quoter.message_name(self.message), self.message.role());
        if self.path.is_empty() {
            format!("the body of {message}")
        } else {
            format!("{} in {message}", self.quoter.pointer(&self.path))
        }
    }

    /// Quotes a value at the current path, and prefers one that is not null.
    fn quote_typical(&mut self, label: &'static str, shape: &ValueShape) -> FindingDetail {
        let json_type = shape.types().find(|&json_type| json_type != JsonType::Null).unwrap_or(JsonType::Null);
        self.quote_of_type(label, shape, json_type)
    }

    /// Quotes the first value of a type at the current path.
    fn quote_of_type(&mut self, label: &'static str, shape: &ValueShape, json_type: JsonType) -> FindingDetail {
        let example = shape.tally(json_type).first.as_ref();
        quote(self.quoter, label, example, &self.path, &|value| value.json_type() == json_type)
    }

    /// Adds a finding at the current path. It cites the last of `evidence`, which must be the source's.
    fn report<const N: usize>(&mut self, rule: RuleId, message: String, count: u64, evidence: [FindingDetail; N]) {
        self.findings.push(Finding {
            dir: Some(self.message.dir),
            path: Some(self.quoter.pointer(&self.path)),
            records: evidence[N - 1].records.clone(),
            count,
            details: evidence.into(),
            ..Finding::new(rule, self.quoter.message_name(self.message), message)
        });
    }
}

fn as_map(shape: &ValueShape) -> ValueShape {
    let mut map = shape.clone();
    map.convert_to_map();
    map
}

/// Whether the reference has had a value of this type, or of one that the game takes for the same.
fn is_type_allowed(json_type: JsonType, reference: &ValueShape, tolerance: DiffTolerance) -> bool {
    match tolerance {
        DiffTolerance::Either(one, other) if json_type == one || json_type == other => {
            reference.has_type(one) || reference.has_type(other)
        }
        _ => reference.has_type(json_type),
    }
}

/// Removes and returns the first of `fields` whose name differs from `name` only in letter case.
fn take_miscased<'f>(fields: &mut Vec<&'f FieldShape>, name: &str) -> Option<&'f FieldShape> {
    let name = name.to_lowercase();
    let position = fields.iter().position(|field| field.name.to_lowercase() == name)?;
    Some(fields.remove(position))
}

/// A line of evidence that shows an example's first wanted value at `path`, and cites the example.
fn quote(
    quoter: &mut Quoter,
    label: &'static str,
    example: Option<&Arc<Example>>,
    path: &[ShapeStep],
    is_wanted: &dyn Fn(JsonRef) -> bool,
) -> FindingDetail {
    let mut detail = FindingDetail { label, text: "(scrubbed)".into(), records: Vec::new() };
    let Some(example) = example else { return detail };
    detail.records.push((&example.record).into());

    if let Some(value) = quoter.find_value(example, path, is_wanted) {
        let value = value.text().to_owned();
        detail.text = text::clip(&quoter.apply_outer_scrubber(value), MAX_QUOTED_COLUMNS);
    }
    detail
}

/// Words a list of types, as in "null or an array".
fn describe_types(types: impl Iterator<Item = JsonType>) -> String {
    let with_article = |json_type: JsonType| match json_type {
        JsonType::Null => json_type.name().to_owned(),
        JsonType::Array | JsonType::Object => format!("an {}", json_type.name()),
        _ => format!("a {}", json_type.name()),
    };
    types.map(with_article).collect::<Vec<String>>().join(" or ")
}

/// Words a share as " (2 of 5)", or as nothing if there was only one.
fn describe_share(count: u64, total: u64) -> String {
    if total > 1 { format!(" ({count} of {total})") } else { String::new() }
}
