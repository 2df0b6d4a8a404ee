package bfsiena.flink;

import static org.apache.flink.table.functions.BuiltInFunctionDefinitions.AND;
import static org.apache.flink.table.functions.BuiltInFunctionDefinitions.CAST;
import static org.apache.flink.table.functions.BuiltInFunctionDefinitions.EQUALS;
import static org.apache.flink.table.functions.BuiltInFunctionDefinitions.GREATER_THAN;
import static org.apache.flink.table.functions.BuiltInFunctionDefinitions.GREATER_THAN_OR_EQUAL;
import static org.apache.flink.table.functions.BuiltInFunctionDefinitions.IS_FALSE;
import static org.apache.flink.table.functions.BuiltInFunctionDefinitions.IS_NOT_NULL;
import static org.apache.flink.table.functions.BuiltInFunctionDefinitions.IS_NULL;
import static org.apache.flink.table.functions.BuiltInFunctionDefinitions.IS_TRUE;
import static org.apache.flink.table.functions.BuiltInFunctionDefinitions.LESS_THAN;
import static org.apache.flink.table.functions.BuiltInFunctionDefinitions.LESS_THAN_OR_EQUAL;
import static org.apache.flink.table.functions.BuiltInFunctionDefinitions.LIKE;
import static org.apache.flink.table.functions.BuiltInFunctionDefinitions.NOT;
import static org.apache.flink.table.functions.BuiltInFunctionDefinitions.NOT_EQUALS;
import static org.apache.flink.table.functions.BuiltInFunctionDefinitions.OR;

import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.apache.flink.table.expressions.CallExpression;
import org.apache.flink.table.expressions.FieldReferenceExpression;
import org.apache.flink.table.expressions.NestedFieldReferenceExpression;
import org.apache.flink.table.expressions.ResolvedExpression;
import org.apache.flink.table.expressions.ValueLiteralExpression;
import org.apache.flink.table.functions.FunctionDefinition;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.LogicalTypeFamily;
import org.apache.flink.table.types.logical.LogicalTypeRoot;

/**
 * Writes Flink's conditions as filters.
 *
 * <p>A filter matches every event whose row the condition keeps, and may match more, since Flink
 * still applies the condition. So whatever the two languages might judge differently is widened or
 * left out. Negation is moved down to the comparisons, because it would turn wider into narrower.
 */
final class Conditions {
    /** Far below the broker's limit. */
    private static final int MAX_DEPTH = 32;
    /** A float holds any number of this many digits apart from its neighbours. */
    private static final int FLOAT_DIGITS = 15;

    /** Flink orders all text as text, where a filter takes a date with a time of day for a time. */
    private static final Pattern TIME_OF_DAY = Pattern.compile("\\d[:T]\\d");

    private static final Map<FunctionDefinition, String> COMPARISONS =
            Map.of(
                    EQUALS, "=",
                    NOT_EQUALS, "<>",
                    LESS_THAN, "<",
                    LESS_THAN_OR_EQUAL, "<=",
                    GREATER_THAN, ">",
                    GREATER_THAN_OR_EQUAL, ">=");
    private static final Map<String, String> NEGATED =
            Map.of("=", "<>", "<>", "=", "<", ">=", "<=", ">", ">", "<=", ">=", "<");
    private static final Map<String, String> MIRRORED =
            Map.of("=", "=", "<>", "<>", "<", ">", "<=", ">=", ">", "<", ">=", "<=");

    private final Map<String, String> columns;

    /** Takes, for each column that a filter may name, what it is called there. */
    Conditions(Map<String, String> columns) {
        this.columns = columns;
    }

    Optional<String> filter(ResolvedExpression condition) {
        return filter(condition, true, 0);
    }

    static String name(String name) {
        return '"' + name.replace("\"", "\"\"") + '"';
    }

    static String text(String text) {
        return "'" + text.replace("'", "''") + "'";
    }

    /** A filter for the rows on which the condition has this outcome. */
    private Optional<String> filter(ResolvedExpression condition, boolean outcome, int depth) {
        if (!(condition instanceof CallExpression call)) {
            return path(condition).map(path -> path + (outcome ? " = TRUE" : " = FALSE"));
        }
        FunctionDefinition function = call.getFunctionDefinition();
        List<ResolvedExpression> operands = call.getResolvedChildren();
        if (depth > MAX_DEPTH) {
            return Optional.empty();
        } else if (function == AND || function == OR) {
            return junction(call, outcome, depth);
        } else if (function == NOT) {
            return filter(operands.get(0), !outcome, depth + 1);
        } else if ((function == IS_TRUE || function == IS_FALSE) && outcome) {
            return filter(operands.get(0), function == IS_TRUE, depth + 1);
        } else if (function == IS_NULL || function == IS_NOT_NULL) {
            String test = (function == IS_NULL) == outcome ? " IS NULL" : " IS NOT NULL";
            boolean isScalar = type(operands.get(0)).is(LogicalTypeFamily.PREDEFINED);
            return path(operands.get(0)).filter(path -> isScalar).map(path -> path + test);
        } else if (function == LIKE && operands.size() == 2) {
            return like(operands.get(0), operands.get(1), outcome);
        } else if (COMPARISONS.containsKey(function)) {
            String operator = COMPARISONS.get(function);
            return comparison(operands, outcome ? operator : NEGATED.get(operator));
        }
        return Optional.empty();
    }

    private Optional<String> junction(CallExpression call, boolean outcome, int depth) {
        boolean needsAll = (call.getFunctionDefinition() == AND) == outcome;
        var filters = terms(call).stream().map(term -> filter(term, outcome, depth + 1)).toList();
        var known = filters.stream().flatMap(Optional::stream).toList();
        if (known.isEmpty() || !needsAll && known.size() < filters.size()) {
            return Optional.empty();
        }
        return Optional.of("(" + String.join(needsAll ? " AND " : " OR ", known) + ")");
    }

    /** The operands of a chain of one operator. Flink spells a long IN as such a chain, nested. */
    private static List<ResolvedExpression> terms(CallExpression chain) {
        var terms = new ArrayList<ResolvedExpression>();
        var rest = new ArrayDeque<ResolvedExpression>(List.of(chain));
        while (!rest.isEmpty()) {
            ResolvedExpression last = rest.removeLast();
            if (last instanceof CallExpression call
                    && call.getFunctionDefinition() == chain.getFunctionDefinition()) {
                rest.addAll(call.getResolvedChildren());
            } else {
                terms.add(last);
            }
        }
        Collections.reverse(terms);
        return terms;
    }

    private Optional<String> comparison(List<ResolvedExpression> operands, String operator) {
        if (operands.get(1) instanceof ValueLiteralExpression literal) {
            return comparison(operands.get(0), operator, literal);
        } else if (operands.get(0) instanceof ValueLiteralExpression literal) {
            return comparison(operands.get(1), MIRRORED.get(operator), literal);
        }
        return Optional.empty();
    }

    private Optional<String> comparison(
            ResolvedExpression column, String operator, ValueLiteralExpression literal) {
        boolean isEquality = operator.equals("=") || operator.equals("<>");
        Optional<String> test =
                switch (type(column).getTypeRoot()) {
                    case BOOLEAN -> literal.getValueAs(Boolean.class)
                            .filter(value -> isEquality)
                            .map(value -> operator + (value ? " TRUE" : " FALSE"));
                    case VARCHAR -> string(column, literal)
                            .filter(value -> isEquality || hasOneOrder(value))
                            .filter(value -> isEquality || !TIME_OF_DAY.matcher(value).find())
                            .map(value -> operator + " " + text(value));
                    case TINYINT, SMALLINT, INTEGER, BIGINT -> number(literal, true)
                            .map(value -> operator + " " + value.toPlainString());
                    case DOUBLE -> number(literal, false).flatMap(value -> real(operator, value));
                    default -> Optional.empty();
                };
        return path(widened(column)).flatMap(path -> test.map(rest -> path + " " + rest));
    }

    /** Flink may take -0.0 for less than zero. */
    private static Optional<String> real(String operator, BigDecimal value) {
        if (value.signum() == 0 && operator.equals("<>")) {
            return Optional.empty();
        }
        boolean isBelowZero = value.signum() == 0 && operator.equals("<");
        return Optional.of((isBelowZero ? "<=" : operator) + " " + value.toPlainString());
    }

    /** Flink's backslash and underscore differ from ours, so only the percent sign is trusted. */
    private Optional<String> like(
            ResolvedExpression column, ResolvedExpression pattern, boolean outcome) {
        if (!(pattern instanceof ValueLiteralExpression literal)
                || !type(column).is(LogicalTypeRoot.VARCHAR)) {
            return Optional.empty();
        }
        return string(column, literal)
                .filter(value -> !value.contains("\\") && (outcome || !value.contains("_")))
                .map(value -> (outcome ? " LIKE " : " NOT LIKE ") + text(value.replace('_', '%')))
                .flatMap(test -> path(column).map(path -> path + test));
    }

    private Optional<String> string(ResolvedExpression column, ValueLiteralExpression literal) {
        // Naming a reserved topic would bring events that the table otherwise lacks.
        boolean isTopic = path(column).equals(Optional.of("$topic"));
        return literal.getValueAs(String.class)
                .filter(value -> StandardCharsets.UTF_8.newEncoder().canEncode(value))
                .filter(value -> !(isTopic && value.startsWith("$")));
    }

    /** Flink orders text by UTF-8 or by UTF-16, which agree below the surrogates. */
    private static boolean hasOneOrder(String text) {
        return text.chars().allMatch(unit -> unit < Character.MIN_SURROGATE);
    }

    /** A number that compares alike exactly, as we do, and as a float, as Flink may. */
    private static Optional<BigDecimal> number(ValueLiteralExpression literal, boolean isWhole) {
        LogicalType type = type(literal);
        if (literal.isNull()
                || !type.is(LogicalTypeFamily.EXACT_NUMERIC) && !type.is(LogicalTypeRoot.DOUBLE)) {
            return Optional.empty();
        }
        boolean isExact = isWhole && type.is(LogicalTypeFamily.INTEGER_NUMERIC);
        return literal.getValueAs(Number.class)
                .filter(value -> Double.isFinite(value.doubleValue()))
                .map(value -> new BigDecimal(value.toString()))
                .filter(value -> isExact || digits(value) <= FLOAT_DIGITS);
    }

    private static int digits(BigDecimal value) {
        return Math.max(value.scale(), value.precision() - Math.min(value.scale(), 0));
    }

    /** Looks through the casts that Flink adds to compare an integer with a wider number. */
    private static ResolvedExpression widened(ResolvedExpression column) {
        if (column instanceof CallExpression call
                && call.getFunctionDefinition() == CAST
                && type(call).isAnyOf(LogicalTypeRoot.BIGINT, LogicalTypeRoot.DOUBLE)
                && type(call.getResolvedChildren().get(0)).is(LogicalTypeFamily.INTEGER_NUMERIC)) {
            return call.getResolvedChildren().get(0);
        }
        return column;
    }

    private Optional<String> path(ResolvedExpression column) {
        if (column instanceof FieldReferenceExpression field) {
            return Optional.ofNullable(columns.get(field.getName()));
        } else if (column instanceof NestedFieldReferenceExpression nested) {
            String[] names = nested.getFieldNames();
            var steps = Arrays.stream(names).skip(1).map(step -> "." + name(step));
            String rest = steps.collect(Collectors.joining());
            return Optional.ofNullable(columns.get(names[0])).map(first -> first + rest);
        }
        return Optional.empty();
    }

    private static LogicalType type(ResolvedExpression expression) {
        return expression.getOutputDataType().getLogicalType();
    }
}
