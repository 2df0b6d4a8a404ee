package bfsiena.flink;

import java.io.IOException;
import java.math.BigDecimal;
import java.time.Instant;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.Base64;
import java.util.HashMap;
import java.util.function.LongFunction;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonParser;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonToken;
import org.apache.flink.table.api.ValidationException;
import org.apache.flink.table.data.DecimalData;
import org.apache.flink.table.data.GenericArrayData;
import org.apache.flink.table.data.GenericMapData;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.types.logical.ArrayType;
import org.apache.flink.table.types.logical.DecimalType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.LogicalTypeFamily;
import org.apache.flink.table.types.logical.LogicalTypeRoot;
import org.apache.flink.table.types.logical.MapType;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.utils.LogicalTypeChecks;

/** Reads events as rows. Nothing is coerced, which {@link Conditions} relies on. */
final class RowDecoder {
    private static final int MAX_SHOWN_CHARS = 60;

    /** Reads the value at the parser's present token. */
    private interface Reader {
        Object read(JsonParser json) throws IOException;
    }

    private final ZoneId zone;
    private final Reader event;

    /** Refuses a type that no attribute can have. */
    RowDecoder(RowType row, ZoneId zone) {
        this.zone = zone;
        this.event = row(row, "");
    }

    RowData decode(String text) throws IOException {
        try (JsonParser json = Json.FACTORY.createParser(text)) {
            json.nextToken();
            return (RowData) event.read(json);
        }
    }

    private Reader column(LogicalType type, String name) {
        Reader present = present(type, name);
        return json -> {
            boolean isNull = json.hasToken(JsonToken.VALUE_NULL);
            Object value = isNull ? null : present.read(json);
            if (value == null && !(isNull && type.isNullable())) {
                throw new BadValue(name, "is " + type + ", and the event has " + show(json));
            }
            return value;
        };
    }

    /** The reader gives null for a value that the type cannot hold. */
    private Reader present(LogicalType type, String name) {
        return switch (type.getTypeRoot()) {
            case BOOLEAN -> json -> json.currentToken().isBoolean() ? json.getBooleanValue() : null;
            case CHAR, VARCHAR -> RowDecoder::text;
            case BINARY, VARBINARY -> RowDecoder::bytes;
            case TINYINT -> whole(Byte.MAX_VALUE, number -> (byte) number);
            case SMALLINT -> whole(Short.MAX_VALUE, number -> (short) number);
            case INTEGER -> whole(Integer.MAX_VALUE, number -> (int) number);
            case BIGINT -> whole(Long.MAX_VALUE, number -> number);
            case FLOAT -> RowDecoder::single;
            case DOUBLE -> json -> isNumber(json) ? json.getDoubleValue() : null;
            case DECIMAL -> json -> decimal(json, (DecimalType) type);
            case DATE -> this::date;
            case TIMESTAMP_WITH_LOCAL_TIME_ZONE, TIMESTAMP_WITHOUT_TIME_ZONE -> timestamp(type);
            case ARRAY -> array(column(((ArrayType) type).getElementType(), name + "[]"));
            case MAP -> map((MapType) type, name);
            case ROW -> row((RowType) type, name + ".");
            default -> throw unsupported(type, name);
        };
    }

    private Reader row(RowType type, String prefix) {
        var places = new HashMap<String, Integer>();
        var readers = new ArrayList<Reader>();
        for (var field : type.getFields()) {
            places.put(field.getName(), readers.size());
            readers.add(column(field.getType(), prefix + field.getName()));
        }
        var required = type.getFields().stream().filter(f -> !f.getType().isNullable()).toList();
        return json -> {
            if (!json.isExpectedStartObjectToken()) {
                return null;
            }
            var row = new GenericRowData(readers.size());
            for (String name = json.nextFieldName(); name != null; name = json.nextFieldName()) {
                json.nextToken();
                Integer place = places.get(name);
                if (place == null) {
                    json.skipChildren();
                } else {
                    row.setField(place, readers.get(place).read(json));
                }
            }
            for (var field : required) {
                if (row.isNullAt(places.get(field.getName()))) {
                    throw new BadValue(prefix + field.getName(), "is NOT NULL, and is absent");
                }
            }
            return row;
        };
    }

    private static Reader array(Reader element) {
        return json -> {
            if (!json.isExpectedStartArrayToken()) {
                return null;
            }
            var elements = new ArrayList<Object>();
            while (json.nextToken() != JsonToken.END_ARRAY) {
                elements.add(element.read(json));
            }
            return new GenericArrayData(elements.toArray());
        };
    }

    private Reader map(MapType type, String name) {
        if (!type.getKeyType().is(LogicalTypeFamily.CHARACTER_STRING)) {
            throw unsupported(type, name);
        }
        Reader value = column(type.getValueType(), name + "[]");
        return json -> {
            if (!json.isExpectedStartObjectToken()) {
                return null;
            }
            var entries = new HashMap<StringData, Object>();
            for (String key = json.nextFieldName(); key != null; key = json.nextFieldName()) {
                json.nextToken();
                entries.put(StringData.fromString(key), value.read(json));
            }
            return new GenericMapData(entries);
        };
    }

    /** Numbers count by their value, as in filters, so 12.0 is whole. */
    private static Reader whole(long max, LongFunction<Object> narrow) {
        return json -> {
            if (!isNumber(json)) {
                return null;
            }
            try {
                long number =
                        switch (json.getNumberType()) {
                            case INT, LONG -> json.getLongValue();
                            case BIG_INTEGER -> json.getBigIntegerValue().longValueExact();
                            default -> new BigDecimal(json.getDoubleValue()).longValueExact();
                        };
                return number >= -max - 1 && number <= max ? narrow.apply(number) : null;
            } catch (ArithmeticException doesNotFit) {
                return null;
            }
        };
    }

    private static Object single(JsonParser json) throws IOException {
        float number = isNumber(json) ? (float) json.getDoubleValue() : Float.NaN;
        return Float.isFinite(number) ? number : null;
    }

    private static Object decimal(JsonParser json, DecimalType type) throws IOException {
        BigDecimal number = isNumber(json) ? json.getDecimalValue().stripTrailingZeros() : null;
        if (number == null || number.scale() > type.getScale()) {
            return null;
        }
        return DecimalData.fromBigDecimal(number, type.getPrecision(), type.getScale());
    }

    private static Object text(JsonParser json) throws IOException {
        return isText(json) ? StringData.fromString(json.getText()) : null;
    }

    private static Object bytes(JsonParser json) throws IOException {
        try {
            return isText(json) ? Base64.getDecoder().decode(json.getText()) : null;
        } catch (IllegalArgumentException notBase64) {
            return null;
        }
    }

    private Object date(JsonParser json) throws IOException {
        Instant time = instant(json);
        if (time == null) {
            return null;
        }
        var day = time.atZone(zone).toLocalDate();
        return day.atStartOfDay(zone).toInstant().equals(time)
                ? (int) day.toEpochDay()
                : null;
    }

    private Reader timestamp(LogicalType type) {
        int stepNs = (int) Math.pow(10, 9 - LogicalTypeChecks.getPrecision(type));
        boolean isLocal = type.is(LogicalTypeRoot.TIMESTAMP_WITHOUT_TIME_ZONE);
        return json -> {
            Instant exact = instant(json);
            if (exact == null) {
                return null;
            }
            Instant time = exact.minusNanos(exact.getNano() % stepNs);
            return isLocal
                    ? TimestampData.fromLocalDateTime(LocalDateTime.ofInstant(time, zone))
                    : TimestampData.fromInstant(time);
        };
    }

    private Instant instant(JsonParser json) throws IOException {
        return switch (json.currentToken()) {
            case VALUE_STRING -> Times.fromText(json.getText(), zone);
            case VALUE_NUMBER_INT -> Times.fromCount(json.getBigIntegerValue(), zone);
            case VALUE_NUMBER_FLOAT -> Times.fromCount(json.getDoubleValue(), zone);
            default -> null;
        };
    }

    private static boolean isText(JsonParser json) {
        return json.hasToken(JsonToken.VALUE_STRING);
    }

    private static boolean isNumber(JsonParser json) {
        return json.currentToken().isNumeric();
    }

    private static String show(JsonParser json) throws IOException {
        String text = json.getText();
        if (text.length() > MAX_SHOWN_CHARS) {
            text = text.substring(0, MAX_SHOWN_CHARS) + "...";
        }
        return switch (json.currentToken()) {
            case START_OBJECT -> "an object";
            case START_ARRAY -> "an array";
            case VALUE_STRING -> Json.TREES.writeValueAsString(text);
            default -> text;
        };
    }

    private static ValidationException unsupported(LogicalType type, String name) {
        return new ValidationException("column " + name + ": no attribute can be read as " + type);
    }
}
