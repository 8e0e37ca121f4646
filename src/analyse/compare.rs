//! Where one recording's messages differ in shape from a reference's. Values do not count.

use foldhash::HashSet;
use indexmap::{IndexMap, IndexSet};

use super::{
    Baseline, IgnorePattern, RecordingShapes,
    example::{Example, Quoter, Step},
    shapes::MessageShape,
    value_shape::{FieldShape, ValueShape, type_name},
};
use crate::{
    analyse::{DiffTolerance, GameChecks},
    decode::Games,
    model::{Finding, FindingDetail, JsonRef, JsonType, Record, RuleId, SkippedCheck, text},
    scrub::Scrubber,
};

/// How many columns of a value are quoted.
const QUOTED: usize = 100;

#[derive(Default)]
pub struct ShapeComparer {
    pub games: Games,
    /// Keys that the reference does not have are findings too.
    pub strict: bool,
    pub keep_secrets: bool,
    pub ignored: Vec<IgnorePattern>,
    pub baseline: Baseline,
    /// What the rest of a recording showed to be secret, where only some of its records are compared.
    pub scrubber: Option<Scrubber>,
}

impl ShapeComparer {
    /// One message against the one that it should be like, whatever their names. Each finding, silenced or not, cites `found`.
    pub fn compare_records(&self, reference: &Record, found: &Record) -> Vec<Finding> {
        let [reference, found] = [reference, found].map(|record| {
            let mut shapes = RecordingShapes::default();
            shapes.add(record);
            shapes
        });
        let mut findings = Vec::new();
        let mut quoter = self.quoter(&reference, &found);
        if let ([reference], [found]) = (&reference.messages()[..], &found.messages()[..]) {
            self.message(reference, found, &mut quoter, &mut findings);
        }
        findings
    }

    /// Every finding, silenced or not, and what `source` is not the kind of file to hold.
    pub fn compare_recordings(
        &self,
        reference: &RecordingShapes,
        source: &RecordingShapes,
    ) -> (Vec<Finding>, Vec<SkippedCheck>) {
        let (mut findings, mut quoter) = (Vec::new(), self.quoter(reference, source));
        for found in source.messages() {
            if let Some(expected) = reference.counterpart(found) {
                self.message(expected, found, &mut quoter, &mut findings);
            }
        }
        let unchecked = missing_messages(reference, source, &quoter, &mut findings);
        (findings, unchecked)
    }

    /// Whether `--ignore` or the baseline says that it is known.
    pub fn is_suppressed(&self, finding: &Finding) -> bool {
        self.ignored.iter().any(|ignore| ignore.matches(finding)) || self.baseline.contains(finding)
    }

    fn quoter<'a>(&'a self, reference: &'a RecordingShapes, source: &'a RecordingShapes) -> Quoter<'a> {
        let mut quoter = Quoter::new(&self.games, self.keep_secrets, vec![reference, source]);
        quoter.wider = self.scrubber.as_ref();
        quoter
    }

    fn message(
        &self,
        reference: &MessageShape,
        source: &MessageShape,
        quoter: &mut Quoter,
        findings: &mut Vec<Finding>,
    ) {
        let referee = self.games.extension_for::<dyn GameChecks>(&reference.first().record);
        let mut pair = Pair { message: reference, referee, strict: self.strict, path: Vec::new(), quoter, findings };
        pair.slots(&reference.body, &source.body);
    }
}

/// Walks the two shapes of one message together.
struct Pair<'a, 'b> {
    message: &'a MessageShape,
    referee: Option<&'a dyn GameChecks>,
    strict: bool,
    path: Vec<Step>,
    quoter: &'a mut Quoter<'b>,
    findings: &'a mut Vec<Finding>,
}

impl Pair<'_, '_> {
    fn leeway(&self) -> DiffTolerance {
        let path: Vec<&str> = self.path.iter().map(Step::as_str).collect();
        self.referee.map_or(DiffTolerance::None, |referee| referee.tolerance(&self.message.protocol, &path))
    }

    fn within(&mut self, step: Step, compare: impl FnOnce(&mut Self)) {
        self.path.push(step);
        if self.leeway() != DiffTolerance::Ignored {
            compare(self);
        }
        self.path.pop();
    }

    fn slots(&mut self, reference: &ValueShape, source: &ValueShape) {
        if reference.shapes().all(|shape| shape == JsonType::Null) {
            return;
        }
        self.types(reference, source);
        if let (Some(reference), Some(source)) = (&reference.items, &source.items) {
            self.within(Step::Items, |pair| pair.slots(reference, source));
        }
        if reference.objects() == 0 || source.objects() == 0 {
            return;
        }
        if reference.is_map == source.is_map {
            return self.objects(reference, source);
        }
        let mut maps = [reference.clone(), source.clone()];
        maps.iter_mut().for_each(ValueShape::make_map);
        self.objects(&maps[0], &maps[1]);
    }

    fn types(&mut self, reference: &ValueShape, source: &ValueShape) {
        let (leeway, has) = (self.leeway(), |shape| reference.of(shape).count > 0);
        let stands_in = |shape| matches!(leeway, DiffTolerance::Either(one, other) if shape == one && has(other) || shape == other && has(one));
        let wrong: Vec<JsonType> = source.shapes().filter(|&shape| !has(shape) && !stands_in(shape)).collect();
        let Some(&first_wrong) = wrong.first() else { return };
        let count = wrong.iter().map(|&shape| source.of(shape).count).sum();
        let message = format!(
            "{} is {} where the reference has {}{}",
            self.place(),
            type_names(wrong.iter().copied()),
            type_names(reference.shapes()),
            share(count, source.count())
        );
        let evidence = [self.typical("reference", reference), self.quote_type("found", source, first_wrong)];
        self.report(RuleId::TYPE_CHANGED, message, count, evidence);
    }

    fn objects(&mut self, reference: &ValueShape, source: &ValueShape) {
        let mut extra = source.fields_in_order();
        extra.retain(|field| reference.field(&field.token).is_none());
        // In a list of one-key objects the key names an operation, and which ones come depends on the play.
        let are_operations =
            self.path.last() == Some(&Step::Items) && !(reference.is_wide || source.is_wide) && source.fields.len() > 1;
        for expected in reference.fields_in_order() {
            let found = source.field(&expected.token);
            let lacking = source.objects() - found.map_or(0, |found| found.count);
            let name = expected.name.to_lowercase();
            let miscased = extra.iter().position(|other| lacking > 0 && other.name.to_lowercase() == name);
            let miscased = miscased.map(|position| extra.remove(position));
            self.within(Step::Key(expected.name.clone()), |pair| {
                let is_required = match pair.leeway() {
                    _ if expected.absent.is_some() || are_operations => false,
                    DiffTolerance::Optional => false,
                    DiffTolerance::Situational => found.is_none(),
                    _ => true,
                };
                match miscased {
                    Some(miscased) => pair.key_case(expected, miscased, source),
                    None if is_required && lacking > 0 => pair.missing_key(expected, source, lacking, &extra),
                    None => {}
                }
                if let Some(found) = found {
                    pair.slots(&expected.slot, &found.slot);
                }
            });
        }
        if self.strict && !are_operations {
            for field in extra {
                self.within(Step::Key(field.name.clone()), |pair| pair.extra_key(field, source));
            }
        }
        if let (Some(expected), Some(found)) = (&reference.entries, &source.entries) {
            self.within(Step::Entries { all: reference.is_map }, |pair| pair.slots(expected, found));
        }
    }

    fn missing_key(&mut self, expected: &FieldShape, source: &ValueShape, lacking: u64, extra: &[&FieldShape]) {
        let mut message = format!("{} is missing{}", self.place(), share(lacking, source.objects()));
        let near = text::closest_match(&expected.name, extra.iter().map(|field| field.name.as_str()));
        if let Some(near) = near.filter(|_| expected.name.len() > 3) {
            message += &format!("; is {:?} meant for it?", self.quoter.key(near));
        }
        let example = source.field(&expected.token).map_or(&source.of(JsonType::Object).first, |found| &found.absent);
        let lacks = |node: JsonRef| node.json_type() == JsonType::Object && node.get(&expected.name).is_none();
        let found = quote(self.quoter, "found", example.as_ref(), &self.path[..self.path.len() - 1], &lacks);
        let evidence = [self.typical("reference", &expected.slot), found];
        self.report(RuleId::MISSING_KEY, message, lacking, evidence);
    }

    fn key_case(&mut self, expected: &FieldShape, found: &FieldShape, source: &ValueShape) {
        let message = format!(
            "{} is spelled {:?}{}",
            self.place(),
            self.quoter.key(&found.name),
            share(found.count, source.objects())
        );
        let path = [&self.path[..self.path.len() - 1], &[Step::Key(found.name.clone())]].concat();
        let mut spelled = quote(self.quoter, "found", found.slot.first_example(), &path, &|_| true);
        let mut proper = self.typical("reference", &expected.slot);
        spelled.text.insert_str(0, &self.quoter.key(&format!("{}:", found.token)));
        proper.text.insert_str(0, &self.quoter.key(&format!("{}:", expected.token)));
        self.report(RuleId::KEY_CASE, message, found.count, [proper, spelled]);
    }

    fn extra_key(&mut self, found: &FieldShape, source: &ValueShape) {
        let message = format!("{} is not in the reference{}", self.place(), share(found.count, source.objects()));
        let evidence = [self.typical("found", &found.slot)];
        self.report(RuleId::EXTRA_KEY, message, found.count, evidence);
    }

    /// "/data/rank in the load/index response".
    fn place(&self) -> String {
        let whole = format!("the {} {}", self.quoter.name(self.message), self.message.role());
        if self.path.is_empty() {
            format!("the body of {whole}")
        } else {
            format!("{} in {whole}", self.quoter.pointer(&self.path))
        }
    }

    fn typical(&mut self, label: &'static str, slot: &ValueShape) -> FindingDetail {
        self.quote_type(label, slot, slot.shapes().find(|&shape| shape != JsonType::Null).unwrap_or(JsonType::Null))
    }

    fn quote_type(&mut self, label: &'static str, slot: &ValueShape, shape: JsonType) -> FindingDetail {
        quote(self.quoter, label, slot.of(shape).first.as_ref(), &self.path, &|node| node.json_type() == shape)
    }

    /// The source's evidence comes last.
    fn report<const N: usize>(&mut self, rule: RuleId, message: String, count: u64, evidence: [FindingDetail; N]) {
        self.findings.push(Finding {
            dir: Some(self.message.dir),
            path: Some(self.quoter.pointer(&self.path)),
            records: evidence[N - 1].records.clone(),
            count,
            details: evidence.into(),
            ..Finding::new(rule, self.quoter.name(self.message), message)
        });
    }
}

fn quote(
    quoter: &mut Quoter,
    label: &'static str,
    example: Option<&Example>,
    path: &[Step],
    wanted: &dyn Fn(JsonRef) -> bool,
) -> FindingDetail {
    let wider = quoter.wider;
    let value = example.and_then(|example| quoter.quote(example, path, wanted)).map(JsonRef::text);
    let value = value.map(|value| wider.map_or_else(|| value.into(), |scrubber| scrubber.scrub_text(value)));
    let text = value.map_or_else(|| "(scrubbed)".into(), |value| text::clip(&value, QUOTED));
    FindingDetail { label, text, records: example.map(|example| (&example.record).into()).into_iter().collect() }
}

fn type_names(shapes: impl Iterator<Item = JsonType>) -> String {
    let with_article = |shape| match shape {
        JsonType::Null => "null".into(),
        JsonType::Array | JsonType::Object => format!("an {}", type_name(shape)),
        _ => format!("a {}", type_name(shape)),
    };
    shapes.map(with_article).collect::<Vec<String>>().join(" or ")
}

fn share(count: u64, total: u64) -> String {
    if total > 1 { format!(" ({count} of {total})") } else { String::new() }
}

/// One finding a name. Another tool's file holds only some sorts of message, and does not lack the others.
fn missing_messages(
    reference: &RecordingShapes,
    source: &RecordingShapes,
    quoter: &Quoter,
    findings: &mut Vec<Finding>,
) -> Vec<SkippedCheck> {
    let sort =
        |message: &MessageShape| (message.protocol.clone(), message.role(), message.first().record.event.clone());
    let (expected, held) = (reference.messages(), source.messages().into_iter().map(sort).collect::<HashSet<_>>());
    let is_excerpt = !source.is_whole && expected.iter().any(|message| held.contains(&sort(message)));
    let (mut missing, mut unheld) = (IndexMap::<_, Vec<&MessageShape>>::new(), IndexSet::new());
    for message in expected.into_iter().filter(|message| !source.has_seen(message)) {
        if is_excerpt && !held.contains(&sort(message)) {
            let event = message.first().record.event.as_ref().map(|event| format!(" ({event})")).unwrap_or_default();
            unheld.insert(format!("{} {}{event}", message.protocol, message.role()));
        } else {
            missing.entry((&message.protocol, &message.name)).or_default().push(message);
        }
    }
    findings.extend(missing.values().map(|messages| {
        let (first, roles) = (messages[0], messages.iter().map(|message| message.role()).collect::<Vec<_>>());
        let (name, count) = (quoter.name(first), first.body.count());
        let message = format!("there is no {name} {}; the reference has {count}", roles.join(" or "));
        let about = Finding::for_record(RuleId::MISSING_MESSAGE, &first.first().record, message);
        Finding { name, dir: about.dir.filter(|_| messages.len() == 1), count, ..about }
    }));
    let sorts: Vec<String> = unheld.into_iter().collect();
    let why = format!("the source is another tool's file, and has no {}", sorts.join(", "));
    (!sorts.is_empty()).then(|| SkippedCheck::new(RuleId::MISSING_MESSAGE, why)).into_iter().collect()
}
