import org.apache.pulsar.common.naming.SystemTopicNames;
import org.apache.pulsar.common.naming.TopicName;

/** What names.c measures, with Apache Pulsar's classes, after a round to warm the compiler. */
public class Names {
    static final int MATCHED_NAMES = 1000, SYSTEM_EVERY = 10;

    static String makeName(int i) {
        String tenant = "persistent://tenant-" + i % 97;
        return i % SYSTEM_EVERY == 0
                ? tenant + "/ns-" + i + "/__change_events"
                : tenant + "/ns-" + i % 13 + "/orders-" + i + "-partition-" + i % 8;
    }

    static double timeParsing(int first, int count, TopicName[] names) {
        String[] texts = new String[count];
        for (int i = 0; i < count; i++) texts[i] = makeName(first + i);
        long start = System.nanoTime();
        for (int i = 0; i < count; i++) names[i % MATCHED_NAMES] = TopicName.get(texts[i]);
        return (double) (System.nanoTime() - start) / count;
    }

    static double timeMatching(TopicName[] names, int count) {
        int matched = 0;
        long start = System.nanoTime();
        for (int i = 0; i < count; i++)
            if (SystemTopicNames.isSystemTopic(names[i % MATCHED_NAMES])) matched++;
        double each = (double) (System.nanoTime() - start) / count;
        if (matched != count / SYSTEM_EVERY) throw new AssertionError(matched + " names matched");
        return each;
    }

    public static void main(String[] arguments) {
        int count = Integer.parseInt(arguments[0]);
        TopicName[] names = new TopicName[MATCHED_NAMES];
        timeParsing(count, count / 2, names);
        timeMatching(names, 2 * count);
        double parse = timeParsing(0, count, names);
        System.out.println("{\"parse\": " + parse + ", \"match\": " + timeMatching(names, 10 * count) + "}");
    }
}
