//! An event that came by MQTT carries its original bytes, and MQTT subscribers get those in place
//! of its attributes. A rule judges only the attributes, so the bytes must say nothing else.

use bfsiena_model::{EventRef, Repairs, Value, Writer};

/// Whether MQTT subscribers would get just what the attributes say.
pub fn agrees_with_attributes(event: EventRef<'_>) -> bool {
    let (envelope, attributes) = (event.envelope(), event.attributes());
    if envelope.get("qos").is_none() {
        return true;
    }
    let only_value = attributes.get("value").filter(|_| attributes.raw_names().count() == 1);
    match envelope.get("payload") {
        None => only_value.is_some() || attributes.get("value").is_none(),
        Some(Value::Bytes(payload)) => {
            let mut writer = Writer::tolerating(Repairs::ALL);
            writer.name("value");
            let is_read = writer.json_value(payload).is_ok();
            let is_sure = is_read && !writer.repairs().leave_names_in_doubt();
            writer.finish().is_ok_and(|read| match read.get("value").filter(|_| is_sure) {
                Some(Value::Object(object)) => object == attributes,
                value => value.is_some() && value == only_value,
            })
        }
        Some(_) => false,
    }
}
